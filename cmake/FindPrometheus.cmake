# prometheus-cpp's own package also asks for civetweb and libcurl. This gives Prometheus::core.
find_library(MAILROOM_PROMETHEUS_LIBRARY prometheus-cpp-core)
find_path(MAILROOM_PROMETHEUS_INCLUDE_DIR prometheus/text_serializer.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Prometheus
  REQUIRED_VARS MAILROOM_PROMETHEUS_LIBRARY MAILROOM_PROMETHEUS_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Install Debian's prometheus-cpp-dev.")

if(Prometheus_FOUND AND NOT TARGET Prometheus::core)
  add_library(Prometheus::core UNKNOWN IMPORTED)
  set_target_properties(Prometheus::core PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_PROMETHEUS_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_PROMETHEUS_INCLUDE_DIR}")
endif()
