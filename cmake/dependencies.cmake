list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")

# Finds a package now, and has the installed mailroom-config.cmake find it again.
set(MAILROOM_FIND_DEPENDENCIES "")
macro(mailroom_depend_on)
  find_package(${ARGV} REQUIRED)
  string(JOIN " " arguments ${ARGV})
  string(APPEND MAILROOM_FIND_DEPENDENCIES "find_dependency(${arguments})\n")
endmacro()

mailroom_depend_on(Threads)
mailroom_depend_on(CAF 0.17 EXACT MODULE)
mailroom_depend_on(Boost 1.81 CONFIG COMPONENTS json url)
mailroom_depend_on(fmt CONFIG)
mailroom_depend_on(spdlog CONFIG)
mailroom_depend_on(yaml-cpp CONFIG)
mailroom_depend_on(zstd CONFIG)
mailroom_depend_on(SQLite3)
