mailroom_add_library(core)
target_link_libraries(mailroom_core
  PUBLIC mailroom::supervision mailroom::transports Boost::headers
  PRIVATE Boost::json cctz::cctz fmt::fmt zstd::libzstd_shared)
