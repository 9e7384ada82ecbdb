# Debian's librdkafka ships no CMake package. This gives RdKafka::rdkafka.
find_library(MAILROOM_RDKAFKA_LIBRARY rdkafka)
find_path(MAILROOM_RDKAFKA_INCLUDE_DIR librdkafka/rdkafka.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RdKafka
  REQUIRED_VARS MAILROOM_RDKAFKA_LIBRARY MAILROOM_RDKAFKA_INCLUDE_DIR)

if(RdKafka_FOUND AND NOT TARGET RdKafka::rdkafka)
  add_library(RdKafka::rdkafka UNKNOWN IMPORTED)
  set_target_properties(RdKafka::rdkafka PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_RDKAFKA_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_RDKAFKA_INCLUDE_DIR}")
endif()
