if(NOT TARGET servers_control OR NOT TARGET mailroom::postgres OR NOT TARGET mailroom::mysql)
  return()
endif()

mailroom_add_program(transactions_peer peer.cpp)
target_link_libraries(transactions_peer PRIVATE mailroom::core mailroom::backends)

mailroom_add_test_program(transactions servers_control)
target_sources(transactions_tests PRIVATE shop.cpp)
add_dependencies(transactions_tests transactions_peer)
target_compile_definitions(transactions_tests PRIVATE
  MAILROOM_TRANSACTIONS_PEER="$<TARGET_FILE:transactions_peer>")
target_link_libraries(transactions_tests PRIVATE SQLite::SQLite3 PostgreSQL::PostgreSQL
                                                 MariaDB::client)

add_test(NAME transactions_sqlite COMMAND transactions_tests "~[server]~[redis]")
foreach(server postgres mysql)
  mailroom_add_server_test(transactions ${server} $<TARGET_FILE:transactions_tests> "~[sqlite]~[redis]")
endforeach()
mailroom_add_server_test(transactions redis $<TARGET_FILE:transactions_tests> [redis])
