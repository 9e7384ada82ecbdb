# Compiles page/, sign-in.html and Chart.js into mailroom_core, as src/operations/assets.hpp.

find_file(MAILROOM_CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js
          DOC "The minified UMD build of Chart.js 3, for the console")
if(NOT EXISTS "${MAILROOM_CHART_JS}")
  message(FATAL_ERROR "The console needs Chart.js 3: install Debian's libjs-chart.js, "
                      "or set MAILROOM_CHART_JS to a copy of chart.min.js")
endif()

# Sets `result` to the file's text as a C++ literal. A change to the file makes CMake run again.
function(mailroom_read_literal file result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  set(${result} "R\"mailroom_asset(${text})mailroom_asset\"sv" PARENT_SCOPE)
endfunction()

block()
  set(type.html "text/html; charset=utf-8")
  set(type.css "text/css; charset=utf-8")
  set(type.js "text/javascript; charset=utf-8")
  set(type.svg "image/svg+xml")

  mailroom_read_literal("${MAILROOM_CHART_JS}" body)
  set(assets "{\"/chart.min.js\", \"${type.js}\", ${body}},\n")
  set(page "${CMAKE_CURRENT_LIST_DIR}/page")
  file(GLOB names CONFIGURE_DEPENDS RELATIVE "${page}"
       "${page}/*.html" "${page}/*.css" "${page}/*.js" "${page}/*.svg")
  foreach(name IN LISTS names)
    mailroom_read_literal("${page}/${name}" body)
    cmake_path(GET name EXTENSION LAST_ONLY extension)
    string(REPLACE index.html "" path "/${name}")
    string(APPEND assets "{\"${path}\", \"${type${extension}}\", ${body}},\n")
  endforeach()
  mailroom_read_literal("${CMAKE_CURRENT_LIST_DIR}/sign-in.html" sign_in)

  set(source "${CMAKE_CURRENT_BINARY_DIR}/console_assets.cpp")
  configure_file("${CMAKE_CURRENT_LIST_DIR}/assets.cpp.in" "${source}" @ONLY)
  target_sources(mailroom_core PRIVATE "${source}")
  set_source_files_properties("${source}" PROPERTIES
    COMPILE_OPTIONS -Wno-overlength-strings SKIP_UNITY_BUILD_INCLUSION ON)
endblock()

# The embedded copy keeps its banner. The licence's full text goes with an installed tree.
if(MAILROOM_INSTALL)
  install(FILES /usr/share/doc/libjs-chart.js/copyright TYPE DOC RENAME copyright.chart.js OPTIONAL)
endif()
