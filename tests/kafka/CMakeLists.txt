if(NOT TARGET mailroom::kafka OR NOT TARGET mailroom_cli)
  return()
endif()

find_package(RdKafka MODULE REQUIRED)
mailroom_add_test_program(kafka servers_control RdKafka::rdkafka)
target_sources(kafka_tests PRIVATE foreigner.cpp ../servers/proxy.cpp)
add_dependencies(kafka_tests mailroom_cli)
target_compile_definitions(kafka_tests PRIVATE
  MAILROOM_COMMAND="$<TARGET_FILE:mailroom_cli>"
  MAILROOM_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures"
  MAILROOM_CERTIFICATES="${PROJECT_SOURCE_DIR}/tests/servers/certificates")

mailroom_add_server_test(backend kafka $<TARGET_FILE:kafka_tests>)
