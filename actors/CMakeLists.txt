mailroom_add_library(core)
target_link_libraries(mailroom_core
  PUBLIC mailroom::supervision mailroom::transports Boost::headers
  PRIVATE Boost::json cctz::cctz fmt::fmt zstd::libzstd_shared)
# Every app knows mailroom.http.*, whether or not it serves.
target_link_options(mailroom_core INTERFACE "LINKER:--undefined=mailroom_register_http_server")

set_property(SOURCE src/runtime.cpp PROPERTY COMPILE_DEFINITIONS MAILROOM_VERSION="${PROJECT_VERSION}")
