# CAF 0.17 ships no CMake package. This gives CAF::core and CAF_VERSION.
find_library(MAILROOM_CAF_LIBRARY caf_core)
find_path(MAILROOM_CAF_INCLUDE_DIR caf/actor_system.hpp)

if(MAILROOM_CAF_INCLUDE_DIR)
  file(READ "${MAILROOM_CAF_INCLUDE_DIR}/caf/config.hpp" CAF_CONFIG_HEADER)
  if(CAF_CONFIG_HEADER MATCHES "#define CAF_VERSION ([0-9]+)")
    math(EXPR CAF_VERSION_MAJOR "${CMAKE_MATCH_1} / 10000")
    math(EXPR CAF_VERSION_MINOR "${CMAKE_MATCH_1} / 100 % 100")
    set(CAF_VERSION ${CAF_VERSION_MAJOR}.${CAF_VERSION_MINOR})
  endif()
  unset(CAF_CONFIG_HEADER)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CAF
  REQUIRED_VARS MAILROOM_CAF_LIBRARY MAILROOM_CAF_INCLUDE_DIR CAF_VERSION
  VERSION_VAR CAF_VERSION
  REASON_FAILURE_MESSAGE "mailroom needs CAF 0.17, which is Debian 12's libcaf-dev.")

if(CAF_FOUND AND NOT TARGET CAF::core)
  add_library(CAF::core UNKNOWN IMPORTED)
  set_target_properties(CAF::core PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_CAF_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_CAF_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES Threads::Threads)
endif()
