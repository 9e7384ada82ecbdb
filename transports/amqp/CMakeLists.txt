mailroom_add_backend(amqp)
target_link_libraries(mailroom_amqp PRIVATE
  mailroom::net RabbitMQ::rabbitmq OpenSSL::SSL Boost::headers Threads::Threads)
