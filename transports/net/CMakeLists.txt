mailroom_add_library(net)
target_link_libraries(mailroom_net
  PUBLIC mailroom::transports PRIVATE OpenSSL::SSL fmt::fmt Threads::Threads)
