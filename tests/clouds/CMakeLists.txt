if(NOT TARGET mailroom::cloud)
  return()
endif()

mailroom_add_test_program(clouds conformance_sandbox mailroom::http)
foreach(server sqs pubsub)
  mailroom_add_server_test(clouds ${server} $<TARGET_FILE:clouds_tests>)
endforeach()
mailroom_add_server_test(conformance_fifo sqs
  bash -c [[MAILROOM_MESSAGING_URL+=?fifo=true exec "$0"]] $<TARGET_FILE:conformance_tests>)

if(TARGET mailroom_cli)
  set(with_program env PROGRAM_UNDER_TEST=$<TARGET_FILE:mailroom_cli>)
  mailroom_add_server_test(service sqs ${with_program}
    "${PROJECT_SOURCE_DIR}/scripts/lib/server-control" admin "${CMAKE_CURRENT_SOURCE_DIR}/sqs_test.py")
  mailroom_add_server_test(service pubsub ${with_program}
    /usr/bin/python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/pubsub_test.py")
endif()
