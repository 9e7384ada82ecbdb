add_library(bench_harness STATIC drivers/harness.cpp)
target_compile_features(bench_harness PUBLIC cxx_std_20)
target_link_libraries(bench_harness PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(bench_harness PRIVATE
  MAILROOM_BENCH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
mailroom_set_warnings(bench_harness)

add_custom_target(benchmarks)

# Makes bin/bench_<name> from drivers/<name>.cpp.
function(mailroom_add_driver name)
  mailroom_add_program(bench_${name} drivers/${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE bench_harness ${ARGN})
  add_dependencies(benchmarks bench_${name})
endfunction()

mailroom_add_driver(mailroom mailroom::core mailroom::backends)
target_compile_definitions(bench_mailroom PRIVATE MAILROOM_BENCH_VERSION="${PROJECT_VERSION}")
mailroom_add_driver(soak mailroom::core mailroom::backends)
mailroom_add_driver(raw_sqlite SQLite::SQLite3)
if(redis IN_LIST MAILROOM_SERVER_BACKENDS)
  mailroom_add_driver(raw_redis Hiredis::hiredis Boost::url)
endif()
if(postgres IN_LIST MAILROOM_SERVER_BACKENDS)
  mailroom_add_driver(raw_postgres PostgreSQL::PostgreSQL)
endif()
if(mysql IN_LIST MAILROOM_SERVER_BACKENDS)
  mailroom_add_driver(raw_mysql MariaDB::client Boost::url)
endif()
