if(NOT MAILROOM_SERVER_BACKENDS OR NOT TARGET mailroom_cli)
  return()
endif()

add_library(servers_control STATIC server.cpp)
target_link_libraries(servers_control PUBLIC conformance_sandbox)
mailroom_set_warnings(servers_control)

mailroom_add_test_program(servers servers_control)
target_sources(servers_tests PRIVATE proxy.cpp)
add_dependencies(servers_tests mailroom_cli)
target_compile_definitions(servers_tests PRIVATE
  MAILROOM_COMMAND="$<TARGET_FILE:mailroom_cli>"
  MAILROOM_CERTIFICATES="${CMAKE_CURRENT_SOURCE_DIR}/certificates")

# A test's tags name the servers that it runs on.
foreach(server redis postgres pgbouncer mysql)
  mailroom_add_server_test(servers ${server} $<TARGET_FILE:servers_tests> [${server}])
endforeach()

add_test(NAME with_server COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-with-server")
