mailroom_add_backend(sqs)
target_link_libraries(mailroom_sqs PRIVATE mailroom::cloud)
