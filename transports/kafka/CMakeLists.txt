mailroom_add_backend(kafka)
target_link_libraries(mailroom_kafka PRIVATE RdKafka::rdkafka Threads::Threads)
