if(NOT TARGET mailroom_cli)
  return()
endif()

mailroom_add_test_program(operations mailroom::mailroom mailroom::backends Boost::json yaml-cpp)
target_include_directories(operations_tests PRIVATE "${PROJECT_SOURCE_DIR}/actors/src")
add_dependencies(operations_tests mailroom_cli)
target_compile_definitions(operations_tests PRIVATE
  MAILROOM_BIN="$<TARGET_FILE_DIR:mailroom_cli>"
  MAILROOM_ROOT="${PROJECT_SOURCE_DIR}")
add_test(NAME operations COMMAND operations_tests "~[outage]")
mailroom_add_server_test(operations redis $<TARGET_FILE:operations_tests> "[any-broker],[outage]")
mailroom_add_server_test(operations rabbitmq $<TARGET_FILE:operations_tests> "[any-broker]")

add_test(NAME operations_deployment
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-deployment" $<TARGET_FILE:mailroom_cli>)
set_tests_properties(operations_deployment PROPERTIES LABELS once)
