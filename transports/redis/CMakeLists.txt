mailroom_add_backend(redis)
target_link_libraries(mailroom_redis PRIVATE
  mailroom::net Hiredis::hiredis OpenSSL::SSL Boost::json Threads::Threads)

# Each Lua file becomes a constant of lua_sources.hpp, named after it.
file(GLOB lua_files CONFIGURE_DEPENDS src/*/lua/*.lua)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${lua_files})
set(constants "")
foreach(path IN LISTS lua_files)
  cmake_path(GET path STEM name)
  file(READ "${path}" source)
  string(APPEND constants "constexpr std::string_view ${name}_lua = R\"lua(${source})lua\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/lua_sources.hpp CONTENT "@constants@" @ONLY)
target_include_directories(mailroom_redis PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
