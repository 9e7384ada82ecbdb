mailroom_add_backend(amqp)
target_link_libraries(mailroom_amqp PRIVATE
  RabbitMQ::rabbitmq OpenSSL::SSL Boost::headers Threads::Threads)
