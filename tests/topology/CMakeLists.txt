if(NOT TARGET mailroom_cli OR NOT TARGET mailroom::http)
  return()
endif()

mailroom_add_test_program(topology mailroom::mailroom)
add_dependencies(topology_tests mailroom_cli)
target_compile_definitions(topology_tests PRIVATE
  MAILROOM_BIN="$<TARGET_FILE_DIR:mailroom_cli>"
  MAILROOM_ROOT="${PROJECT_SOURCE_DIR}")
add_test(NAME topology COMMAND topology_tests "~[pages]~[server]")
mailroom_add_server_test(topology redis $<TARGET_FILE:topology_tests> [server])
# These need curl, python3 and node.
add_test(NAME topology_pages COMMAND topology_tests "[pages]")
