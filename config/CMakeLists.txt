mailroom_add_library(config)
target_link_libraries(mailroom_config PRIVATE Boost::json Boost::url fmt::fmt spdlog::spdlog yaml-cpp)
