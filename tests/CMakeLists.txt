find_package(Catch2 2.13 REQUIRED CONFIG)
find_package(rapidcheck REQUIRED CONFIG)

add_library(mailroom_test_main STATIC support/main.cpp support/process.cpp)
target_link_libraries(mailroom_test_main PUBLIC Catch2::Catch2 Threads::Threads)
target_compile_features(mailroom_test_main PUBLIC cxx_std_20)
target_include_directories(mailroom_test_main PUBLIC .)
# Test code gains nothing from the optimiser, and compiles in half the time without it.
target_compile_options(mailroom_test_main PUBLIC -O0)
mailroom_set_warnings(mailroom_test_main)

# Makes the program <name>_tests from this folder's *_test.cpp, linked to the remaining arguments.
function(mailroom_add_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  mailroom_add_program(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE mailroom_test_main ${ARGN})
endfunction()

# Also runs the program, as the test <name>.
function(mailroom_add_tests name)
  mailroom_add_test_program(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

file(GLOB MAILROOM_TEST_SERVERS CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/scripts/lib/servers/*.sh")
list(TRANSFORM MAILROOM_TEST_SERVERS REPLACE ".*/(.*)\\.sh" "\\1")

# Runs the remaining arguments under scripts/with-server, as the test <name>_<server>, if the
# server's back end is built. MAILROOM_TEST_NEWEST_SERVERS adds <name>_<server>_newest.
option(MAILROOM_TEST_NEWEST_SERVERS "Also test against conda-forge's servers" OFF)
function(mailroom_add_server_test name server)
  string(REPLACE pgbouncer postgres backend ${server})
  string(REPLACE rabbitmq amqp backend ${backend})
  if(NOT TARGET mailroom::${backend})
    return()
  endif()
  set(with_server "${PROJECT_SOURCE_DIR}/scripts/with-server")
  add_test(NAME ${name}_${server} COMMAND "${with_server}" ${server} ${ARGN})
  # Other tests on a server reach the same code.
  if(server STREQUAL pgbouncer OR name MATCHES "^(sample_|spring|conformance_)")
    set_tests_properties(${name}_${server} PROPERTIES LABELS once)
  endif()
  if(MAILROOM_TEST_NEWEST_SERVERS)
    add_test(NAME ${name}_${server}_newest COMMAND "${with_server}" --newest ${server} ${ARGN})
  endif()
endfunction()

# With the macro defined, this folder's compile_errors.cpp must fail to compile with the sentence.
function(mailroom_add_compile_error name macro sentence)
  string(TOLOWER "${name}_refuses_${macro}" test)
  add_test(NAME ${test} COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${macro}
            "-I$<JOIN:$<TARGET_PROPERTY:${name}_tests,INCLUDE_DIRECTORIES>,;-I>"
            ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors.cpp)
  set_tests_properties(${test} PROPERTIES PASS_REGULAR_EXPRESSION "${sentence}" LABELS once)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
