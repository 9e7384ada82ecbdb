# What the back ends of the managed queues share above HTTP. Its headers are for them alone.
mailroom_add_library(cloud)
target_include_directories(mailroom_cloud INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/src>)
target_link_libraries(mailroom_cloud PUBLIC mailroom::transports mailroom::http Boost::json
                                     PRIVATE OpenSSL::Crypto fmt::fmt)
