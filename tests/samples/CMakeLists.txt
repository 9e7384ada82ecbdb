if(MAILROOM_BUILD_SAMPLES AND MAILROOM_BUILD_CLI)
  add_test(NAME sample_orders
    COMMAND "${PROJECT_SOURCE_DIR}/samples/orders/story" $<TARGET_FILE_DIR:orders>)
endif()

if(MAILROOM_BUILD_SAMPLES)
  foreach(server redis postgres pgbouncer mysql)
    mailroom_add_server_test(sample_fleet ${server}
      "${CMAKE_CURRENT_SOURCE_DIR}/fleet" $<TARGET_FILE_DIR:orders>)
  endforeach()
endif()
