# An outside project links none of the sanitizers' run-time libraries.
if(MAILROOM_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME package COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check" installed
    "${PROJECT_BINARY_DIR}" ${MAILROOM_SERVER_BACKENDS})
endif()

# Never built here: it only tells clang-tidy how to compile the file.
add_library(package_consumer OBJECT EXCLUDE_FROM_ALL consumer/hello.cpp)
target_link_libraries(package_consumer PRIVATE mailroom::mailroom)
mailroom_set_warnings(package_consumer)
