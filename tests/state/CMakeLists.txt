if(NOT TARGET servers_control OR NOT TARGET mailroom::redis)
  return()
endif()

mailroom_add_test_program(state servers_control rapidcheck)
target_sources(state_tests PRIVATE compile_errors.cpp ../servers/proxy.cpp ../redis/instance.cpp)
target_compile_definitions(state_tests PRIVATE MAILROOM_STATE_PROGRAM="$<TARGET_FILE:state_tests>")

# [once] needs no store, [outage] a server, and the rest run on each.
add_test(NAME state_memory COMMAND state_tests "~[outage]~[sql]~[redis]")
add_test(NAME state_sqlite COMMAND state_tests "~[outage]~[once]~[redis]")
set_tests_properties(state_sqlite PROPERTIES ENVIRONMENT MAILROOM_MESSAGING_URL=sqlite:state.db)
mailroom_add_server_test(state redis $<TARGET_FILE:state_tests> "~[once]~[sql]")
foreach(server postgres mysql)
  mailroom_add_server_test(state ${server} $<TARGET_FILE:state_tests> "~[once]~[redis]")
endforeach()
mailroom_add_server_test(state pgbouncer $<TARGET_FILE:state_tests> [contract])

mailroom_add_compile_error(state ARGUMENT_WITH_NO_KEY "cannot make a cache key of this argument")
mailroom_add_compile_error(state WRONG_RESULT "loader must return its type")

if(TARGET gateway)
  set(story "${PROJECT_SOURCE_DIR}/samples/gateway/story" $<TARGET_FILE_DIR:gateway>)
  add_test(NAME sample_gateway_sqlite COMMAND ${story})
  mailroom_add_server_test(sample_gateway redis ${story})
endif()
