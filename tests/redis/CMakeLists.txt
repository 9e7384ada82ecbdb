if(NOT TARGET mailroom::redis)
  return()
endif()

mailroom_add_test_program(redis conformance_sandbox)
target_sources(redis_tests PRIVATE instance.cpp ../servers/proxy.cpp ../servers/server.cpp)
add_library(stuck_disk MODULE stuck_disk.cpp)
# The server that loads it has no sanitizer's runtime.
target_compile_options(stuck_disk PRIVATE -fno-sanitize=all)
target_link_options(stuck_disk PRIVATE -fno-sanitize=all)
add_dependencies(redis_tests conformance_tests stuck_disk)
target_compile_definitions(redis_tests PRIVATE
  MAILROOM_CERTIFICATES="${PROJECT_SOURCE_DIR}/tests/servers/certificates"
  MAILROOM_STUCK_DISK="$<TARGET_FILE:stuck_disk>"
  MAILROOM_CONFORMANCE_PROGRAM="$<TARGET_FILE:conformance_tests>")

mailroom_add_server_test(backend redis $<TARGET_FILE:redis_tests>)
mailroom_add_server_test(conformance_cluster redis $<TARGET_FILE:redis_tests> [conformance])
