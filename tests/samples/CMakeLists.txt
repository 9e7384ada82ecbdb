if(MAILROOM_BUILD_SAMPLES AND MAILROOM_BUILD_CLI)
  add_test(NAME sample_orders
    COMMAND "${PROJECT_SOURCE_DIR}/samples/orders/story" $<TARGET_FILE_DIR:orders>)
  if(TARGET mailroom::redis)
    set(bank_story "${PROJECT_SOURCE_DIR}/samples/bank/story" $<TARGET_FILE_DIR:bank>)
    add_test(NAME sample_bank_sqlite COMMAND ${bank_story})
    mailroom_add_server_test(sample_bank postgres ${bank_story})
  endif()
  if(TARGET signup)
    add_test(NAME sample_adopt COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/adopt" $<TARGET_FILE_DIR:signup>)
  endif()
endif()

if(MAILROOM_BUILD_SAMPLES)
  foreach(server redis postgres pgbouncer mysql)
    mailroom_add_server_test(sample_fleet ${server}
      "${CMAKE_CURRENT_SOURCE_DIR}/fleet" $<TARGET_FILE_DIR:orders>)
  endforeach()
endif()
