# Debian's rabbitmq-c 0.11 ships no usable CMake package. This gives RabbitMQ::rabbitmq.
find_library(MAILROOM_RABBITMQ_LIBRARY rabbitmq)
find_path(MAILROOM_RABBITMQ_INCLUDE_DIR amqp_framing.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RabbitMQ
  REQUIRED_VARS MAILROOM_RABBITMQ_LIBRARY MAILROOM_RABBITMQ_INCLUDE_DIR)

if(RabbitMQ_FOUND AND NOT TARGET RabbitMQ::rabbitmq)
  add_library(RabbitMQ::rabbitmq UNKNOWN IMPORTED)
  set_target_properties(RabbitMQ::rabbitmq PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_RABBITMQ_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_RABBITMQ_INCLUDE_DIR}")
endif()
