find_package(CLI11 2.1 REQUIRED CONFIG)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/main\\.cpp$")
# Apart from main, so that the fuzzer can reach its parsers.
add_library(mailroom_commands STATIC ${sources})
mailroom_set_warnings(mailroom_commands)
mailroom_unite_folders(mailroom_commands ${sources})
target_include_directories(mailroom_commands PUBLIC src)
target_link_libraries(mailroom_commands
  PUBLIC mailroom::core mailroom::backends Boost::json fmt::fmt PRIVATE CLI11::CLI11)

mailroom_add_program(mailroom_cli src/main.cpp)
set_target_properties(mailroom_cli PROPERTIES OUTPUT_NAME mailroom)
target_link_libraries(mailroom_cli PRIVATE mailroom_commands)
set_property(SOURCE src/main.cpp PROPERTY COMPILE_DEFINITIONS MAILROOM_VERSION="${PROJECT_VERSION}")

# Without these, a topology's `post` is refused.
find_package(OpenSSL QUIET COMPONENTS Crypto)
if(TARGET mailroom::http AND OpenSSL_FOUND)
  target_link_libraries(mailroom_commands PRIVATE mailroom::http OpenSSL::Crypto Boost::url)
  set_property(SOURCE src/topology/components.cpp PROPERTY COMPILE_DEFINITIONS MAILROOM_CAN_POST)
else()
  set_property(SOURCE src/topology/poster.cpp src/topology/web_address.cpp PROPERTY HEADER_FILE_ONLY ON)
endif()
