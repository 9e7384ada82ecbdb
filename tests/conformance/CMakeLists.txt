mailroom_add_program(conformance_peer peer.cpp)
target_link_libraries(conformance_peer PRIVATE mailroom::core mailroom::backends)

add_library(conformance_sandbox STATIC sandbox.cpp)
target_link_libraries(conformance_sandbox PUBLIC mailroom_test_main mailroom::core mailroom::backends)
target_compile_definitions(conformance_sandbox PRIVATE
  MAILROOM_PEER_PROGRAM="$<TARGET_FILE:conformance_peer>")
add_dependencies(conformance_sandbox conformance_peer)
mailroom_set_warnings(conformance_sandbox)

mailroom_add_test_program(conformance conformance_sandbox rapidcheck)

function(mailroom_add_conformance_run backend url)
  add_test(NAME conformance_${backend} COMMAND conformance_tests)
  set_tests_properties(conformance_${backend} PROPERTIES ENVIRONMENT MAILROOM_MESSAGING_URL=${url})
endfunction()

mailroom_add_conformance_run(memory memory:conformance)
mailroom_add_conformance_run(sqlite sqlite:conformance.db)
# These choose their own broker, so one run is enough.
add_test(NAME fleet_in_memory COMMAND conformance_tests [in-memory])
foreach(server IN LISTS MAILROOM_TEST_SERVERS)
  mailroom_add_server_test(conformance ${server} $<TARGET_FILE:conformance_tests>)
endforeach()

# The file builds as it is, so only the line that a macro adds can make it fail.
target_sources(conformance_tests PRIVATE compile_errors.cpp)
mailroom_add_compile_error(conformance SEND_WITH_NO_CODEC "cannot send this type: describe it")
mailroom_add_compile_error(conformance LISTEN_WITH_NO_CODEC "to a handler: describe it")
mailroom_add_compile_error(conformance GENERIC_HANDLER "a handler takes one value of a named type")
mailroom_add_compile_error(conformance SINGLE_HANDLER_FOR_BATCH "a batch handler takes")
