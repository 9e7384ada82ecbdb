if(NOT TARGET mailroom::amqp)
  return()
endif()

mailroom_add_test_program(amqp conformance_sandbox RabbitMQ::rabbitmq)
target_sources(amqp_tests PRIVATE foreigner.cpp ../servers/proxy.cpp ../servers/server.cpp)
target_compile_definitions(amqp_tests PRIVATE
  MAILROOM_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures"
  MAILROOM_CERTIFICATES="${PROJECT_SOURCE_DIR}/tests/servers/certificates")

mailroom_add_server_test(backend rabbitmq $<TARGET_FILE:amqp_tests>)
