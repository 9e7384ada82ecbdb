mailroom_add_backend(pubsub)
target_link_libraries(mailroom_pubsub PRIVATE mailroom::cloud OpenSSL::Crypto)
