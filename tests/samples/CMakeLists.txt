if(MAILROOM_BUILD_SAMPLES AND MAILROOM_BUILD_CLI)
  add_test(NAME sample_orders
    COMMAND "${PROJECT_SOURCE_DIR}/samples/orders/story" $<TARGET_FILE_DIR:orders>)
endif()
