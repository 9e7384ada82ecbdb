# A sanitizer needs more memory than the caps allow, and must be the first library loaded.
if(NOT TARGET mailroom_cli OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

mailroom_add_test_program(limits mailroom::core mailroom::backends)
add_dependencies(limits_tests mailroom_cli)
target_compile_definitions(limits_tests PRIVATE MAILROOM_BIN="$<TARGET_FILE_DIR:mailroom_cli>")

math(EXPR most_data "768 << 20")
add_test(NAME limits
  COMMAND prlimit --data=${most_data} --cpu=30 $<TARGET_FILE:limits_tests> "~[host]~[server]")
set_tests_properties(limits PROPERTIES LABELS once)

set(with_clocks "${CMAKE_CURRENT_SOURCE_DIR}/with-clocks" $<TARGET_FILE:limits_tests>)
add_test(NAME clock COMMAND ${with_clocks} "[host]")
foreach(server redis postgres)
  mailroom_add_server_test(clock ${server} ${with_clocks} "[server]")
endforeach()
