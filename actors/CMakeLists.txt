mailroom_add_library(core)
target_link_libraries(mailroom_core
  PUBLIC mailroom::supervision mailroom::transports Boost::headers
  PRIVATE Boost::json Boost::url cctz::cctz fmt::fmt OpenSSL::SSL Prometheus::core
          zstd::libzstd_shared)
include(console/embed.cmake)
# Every app knows mailroom.http.*, whether or not it serves.
target_link_options(mailroom_core INTERFACE "LINKER:--undefined=mailroom_register_http_server")

set_property(SOURCE src/runtime.cpp PROPERTY COMPILE_DEFINITIONS MAILROOM_VERSION="${PROJECT_VERSION}")
