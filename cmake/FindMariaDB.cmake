# Debian's MariaDB Connector/C ships no CMake package. This gives MariaDB::client.
find_library(MAILROOM_MARIADB_LIBRARY mariadb)
find_path(MAILROOM_MARIADB_INCLUDE_DIR mariadb_version.h PATH_SUFFIXES mariadb)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(MariaDB
  REQUIRED_VARS MAILROOM_MARIADB_LIBRARY MAILROOM_MARIADB_INCLUDE_DIR)

if(MariaDB_FOUND AND NOT TARGET MariaDB::client)
  add_library(MariaDB::client UNKNOWN IMPORTED)
  set_target_properties(MariaDB::client PROPERTIES
    IMPORTED_LOCATION "${MAILROOM_MARIADB_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${MAILROOM_MARIADB_INCLUDE_DIR}")
endif()
