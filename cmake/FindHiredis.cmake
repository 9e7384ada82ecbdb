# Debian's hiredis 0.14 ships no usable CMake package. This gives Hiredis::hiredis.
find_library(MAILROOM_HIREDIS_LIBRARY hiredis)
find_path(MAILROOM_HIREDIS_INCLUDE_DIR hiredis/hiredis.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Hiredis
  REQUIRED_VARS MAILROOM_HIREDIS_LIBRARY MAILROOM_HIREDIS_INCLUDE_DIR)

if(Hiredis_FOUND AND NOT TARGET Hiredis::hiredis)
  add_library(Hiredis::hiredis UNKNOWN IMPORTED)
  set_target_properties(Hiredis::hiredis PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_HIREDIS_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_HIREDIS_INCLUDE_DIR}")
endif()
