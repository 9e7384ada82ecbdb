# A project outside mailroom's own, as a user would write it.
cmake_minimum_required(VERSION 3.25)
project(hello LANGUAGES CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(mailroom GIT_REPOSITORY "${GIT_URL}" GIT_TAG "${GIT_COMMIT}")
  FetchContent_MakeAvailable(mailroom)
else()
  find_package(mailroom 0.1 REQUIRED COMPONENTS ${SERVERS})
endif()

add_library(hello_code OBJECT hello.cpp)
target_link_libraries(hello_code PUBLIC mailroom::core)

add_executable(hello)
target_link_libraries(hello PRIVATE hello_code mailroom::mailroom)

foreach(back_end memory sqlite ${SERVERS})
  add_executable(hello_${back_end})
  target_link_libraries(hello_${back_end} PRIVATE hello_code mailroom::${back_end})
endforeach()
