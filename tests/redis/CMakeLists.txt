if(NOT TARGET mailroom::redis)
  return()
endif()

mailroom_add_test_program(redis conformance_sandbox)
target_sources(redis_tests PRIVATE instance.cpp ../servers/proxy.cpp ../servers/server.cpp)
add_dependencies(redis_tests conformance_tests)
target_compile_definitions(redis_tests PRIVATE
  MAILROOM_CERTIFICATES="${PROJECT_SOURCE_DIR}/tests/servers/certificates"
  MAILROOM_CONFORMANCE_PROGRAM="$<TARGET_FILE:conformance_tests>")

mailroom_add_server_test(backend redis $<TARGET_FILE:redis_tests>)
mailroom_add_server_test(conformance_cluster redis $<TARGET_FILE:redis_tests> [conformance])
