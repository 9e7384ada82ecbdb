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
function(mailroom_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  mailroom_add_program(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE mailroom_test_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
