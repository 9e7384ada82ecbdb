if(NOT TARGET mailroom_commands OR NOT TARGET mailroom::cloud OR NOT TARGET mailroom::redis)
  return()
endif()

add_library(fuzz_targets STATIC targets.cpp libfuzzer.cpp)
target_include_directories(fuzz_targets PUBLIC .. PRIVATE "${PROJECT_SOURCE_DIR}/actors/src"
  "${PROJECT_SOURCE_DIR}/transports/redis/src")
target_link_libraries(fuzz_targets PUBLIC mailroom_commands PRIVATE mailroom::cloud mailroom::net)
target_compile_options(fuzz_targets PRIVATE -O0)
mailroom_set_warnings(fuzz_targets)

mailroom_add_tests(fuzz fuzz_targets)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  mailroom_add_program(fuzzer libfuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
