if(NOT MAILROOM_SERVER_BACKENDS OR NOT TARGET mailroom_cli)
  return()
endif()

mailroom_add_test_program(servers conformance_sandbox)
target_sources(servers_tests PRIVATE proxy.cpp server.cpp)
add_dependencies(servers_tests mailroom_cli)
target_compile_definitions(servers_tests PRIVATE
  MAILROOM_COMMAND="$<TARGET_FILE:mailroom_cli>"
  MAILROOM_CERTIFICATES="${CMAKE_CURRENT_SOURCE_DIR}/certificates")

# A test's tags name the servers that it runs on.
foreach(server redis postgres pgbouncer mysql)
  mailroom_add_server_test(servers ${server} $<TARGET_FILE:servers_tests> [${server}])
endforeach()

add_test(NAME with_server COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-with-server")
