if(NOT TARGET mailroom_cli)
  return()
endif()

# Debian's Python, since that is the one that has python3-selenium.
add_test(NAME console COMMAND /usr/bin/python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/console_test.py")
set_tests_properties(console PROPERTIES
  LABELS once ENVIRONMENT PROGRAM_UNDER_TEST=$<TARGET_FILE:mailroom_cli>)
