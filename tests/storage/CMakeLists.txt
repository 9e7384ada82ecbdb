if(NOT TARGET servers_control)
  return()
endif()

mailroom_add_test_program(storage servers_control SQLite::SQLite3)
target_sources(storage_tests PRIVATE ../redis/instance.cpp ../servers/proxy.cpp)
target_compile_definitions(storage_tests PRIVATE MAILROOM_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

# A test's tags name the kinds of store that it runs on.
add_test(NAME storage_sqlite COMMAND storage_tests [sql],[sqlite])
foreach(server postgres mysql)
  mailroom_add_server_test(storage ${server} $<TARGET_FILE:storage_tests> [sql])
endforeach()
mailroom_add_server_test(storage redis $<TARGET_FILE:storage_tests> [redis])
