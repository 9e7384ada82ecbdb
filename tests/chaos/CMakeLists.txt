mailroom_add_program(chaos_peer peer.cpp)
target_link_libraries(chaos_peer PRIVATE mailroom::core mailroom::backends)

function(mailroom_add_chaos_run name backend)
  add_test(NAME chaos_${name} COMMAND "${PROJECT_SOURCE_DIR}/scripts/chaos" ${backend}
    --peer $<TARGET_FILE:chaos_peer> --seed 1 --minutes 0.15 ${ARGN})
  set_tests_properties(chaos_${name} PROPERTIES LABELS once)
endfunction()

# Each is a back end of scripts/chaos, and the target that it needs. The lease is long, so that
# a slow machine has room to resume within two.
foreach(run sqlite:sqlite postgres:postgres pgbouncer:postgres mysql:mysql redis:redis
            redis-sentinel:redis rabbitmq:amqp kafka:kafka sqs:sqs pubsub:pubsub)
  string(REPLACE : ";" run ${run})
  list(POP_FRONT run backend library)
  if(TARGET mailroom::${library})
    mailroom_add_chaos_run(${backend} ${backend} --lease 8 --traffic 0.5)
  endif()
endforeach()

mailroom_add_chaos_run(catches_early_acks sqlite --ack-early --only kill-workers --lease 2
                       --minutes 0.03)
set_tests_properties(chaos_catches_early_acks PROPERTIES
  PASS_REGULAR_EXPRESSION "lost: [^\n]* group single")

add_test(NAME chaos_checks COMMAND python3 -B -m unittest campaign.checks_test
         WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(chaos_checks PROPERTIES LABELS once)
