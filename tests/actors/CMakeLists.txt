mailroom_add_tests(actors conformance_sandbox)
if(TARGET stock AND TARGET mailroom_cli)
  add_test(NAME sample_stock
    COMMAND "${PROJECT_SOURCE_DIR}/samples/stock/story" $<TARGET_FILE_DIR:stock>)
endif()
