# Debian's cctz ships no CMake package. This gives cctz::cctz.
find_library(MAILROOM_CCTZ_LIBRARY cctz)
find_path(MAILROOM_CCTZ_INCLUDE_DIR cctz/time_zone.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(cctz REQUIRED_VARS MAILROOM_CCTZ_LIBRARY MAILROOM_CCTZ_INCLUDE_DIR)

if(cctz_FOUND AND NOT TARGET cctz::cctz)
  add_library(cctz::cctz UNKNOWN IMPORTED)
  set_target_properties(cctz::cctz PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_CCTZ_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_CCTZ_INCLUDE_DIR}")
endif()
