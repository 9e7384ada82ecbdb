# A JVM is slow to start, and the conformance suite already runs these back ends under sanitizers.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize OR NOT (TARGET mailroom::amqp OR TARGET mailroom::kafka))
  return()
endif()

mailroom_add_program(spring_counterpart counterpart.cpp)
target_link_libraries(spring_counterpart PRIVATE mailroom::core mailroom::backends fmt::fmt)
target_compile_options(spring_counterpart PRIVATE -O0)

foreach(server rabbitmq kafka)
  mailroom_add_server_test(spring ${server}
    "${CMAKE_CURRENT_SOURCE_DIR}/${server}" $<TARGET_FILE:spring_counterpart>)
endforeach()
