if(NOT TARGET mailroom_cli)
  return()
endif()

mailroom_add_tests(cli)
add_dependencies(cli_tests mailroom_cli)
target_compile_definitions(cli_tests PRIVATE
  MAILROOM_BIN="$<TARGET_FILE_DIR:mailroom_cli>"
  MAILROOM_MANUAL="${PROJECT_SOURCE_DIR}/docs/command-line.md"
  MAILROOM_VERSION="${PROJECT_VERSION}")
