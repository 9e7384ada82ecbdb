# Every C++ example in the documentation is compiled. The README's programs are run, and so are the
# shell blocks that are marked for it.
include(extract.cmake)

# An example may show a value without using it.
set(example_options -O0 -Wno-unused -Wno-unused-parameter)
set(run "${CMAKE_CURRENT_SOURCE_DIR}/run")

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

foreach(page IN LISTS pages)
  cmake_path(GET page STEM LAST_ONLY name)
  string(MAKE_C_IDENTIFIER "docs_${name}" name)
  string(TOLOWER ${name} name)
  mailroom_extract_examples("${page}" "${CMAKE_CURRENT_BINARY_DIR}/${name}")

  if(unit)
    add_library(${name} OBJECT "${unit}")
    target_include_directories(${name} PRIVATE .)
    target_link_libraries(${name} PRIVATE mailroom::mailroom)
    mailroom_set_warnings(${name})
    target_compile_options(${name} PRIVATE ${example_options})
  endif()

  foreach(source IN LISTS programs)
    cmake_path(GET source STEM program)
    mailroom_add_program(${program} "${source}")
    target_link_libraries(${program} PRIVATE mailroom::mailroom)
    target_compile_options(${program} PRIVATE ${example_options})
    if(name STREQUAL "docs_readme")
      add_test(NAME ${program} COMMAND "${run}" program $<TARGET_FILE:${program}>)
    endif()
  endforeach()

  if(script AND MAILROOM_BUILD_CLI)
    add_test(NAME ${name}_commands COMMAND "${run}" commands "${script}")
    set_tests_properties(${name}_commands PROPERTIES
      ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin")
  endif()
endforeach()
