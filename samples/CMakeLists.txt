mailroom_add_program(orders orders/orders.cpp)
target_link_libraries(orders PRIVATE mailroom::core mailroom::backends)

mailroom_add_program(bank bank/bank.cpp)
target_link_libraries(bank PRIVATE mailroom::core mailroom::backends)

mailroom_add_program(stock stock/stock.cpp)
target_link_libraries(stock PRIVATE mailroom::core mailroom::backends)

# Optional, unless CMAKE_REQUIRE_FIND_PACKAGE_SQLiteCpp is on, as it is in scripts/test.
find_package(SQLiteCpp 3.2 CONFIG QUIET)
if(SQLiteCpp_FOUND)
  mailroom_add_program(signup adopt/signup.cpp)
  target_link_libraries(signup PRIVATE mailroom::mailroom SQLiteCpp)
endif()

# Optional, as the one above is.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib)
endif()
if(httplib_FOUND)
  mailroom_add_program(gateway gateway/gateway.cpp)
  target_link_libraries(gateway PRIVATE mailroom::core mailroom::backends PkgConfig::httplib)
endif()
