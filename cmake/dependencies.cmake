find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json url)
find_package(fmt REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
find_package(yaml-cpp REQUIRED CONFIG)
find_package(SQLite3 REQUIRED)

# CAF 0.17 ships no CMake package.
if(NOT TARGET CAF::core)
  find_library(MAILROOM_CAF_LIBRARY caf_core REQUIRED)
  find_path(MAILROOM_CAF_INCLUDE_DIR caf/actor_system.hpp REQUIRED)
  add_library(CAF::core UNKNOWN IMPORTED)
  set_target_properties(CAF::core PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_CAF_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_CAF_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES Threads::Threads)
endif()
