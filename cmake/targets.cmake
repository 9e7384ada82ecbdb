function(mailroom_set_warnings target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  # Options are aggregates that callers fill in part, by design.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
    $<$<BOOL:${MAILROOM_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Compiles each folder of a target as one file, since most of the time goes on headers.
function(mailroom_unite_folders target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${MAILROOM_UNITY_BUILD} UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  # It takes an included source for a header.
  target_compile_options(${target} PRIVATE
    $<$<AND:$<BOOL:${MAILROOM_UNITY_BUILD}>,$<CXX_COMPILER_ID:GNU>>:-Wno-subobject-linkage>)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_property(SOURCE "${source}" PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()

# Makes mailroom::<name> from this folder's src/ and include/.
function(mailroom_add_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(mailroom_${name} STATIC ${sources})
  add_library(mailroom::${name} ALIAS mailroom_${name})
  set_target_properties(mailroom_${name} PROPERTIES
    EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(mailroom_${name} PUBLIC cxx_std_20)
  target_compile_options(mailroom_${name} PRIVATE -fno-semantic-interposition)
  target_include_directories(mailroom_${name} PRIVATE src)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/include")
    target_include_directories(mailroom_${name} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  endif()
  mailroom_set_warnings(mailroom_${name})
  mailroom_unite_folders(mailroom_${name} ${sources})
  # A project that embeds this one compiles only the libraries that it links.
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT MAILROOM_INSTALL)
    set_target_properties(mailroom_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  set_property(GLOBAL APPEND PROPERTY MAILROOM_LIBRARIES mailroom_${name})
endfunction()

# Nothing calls a back end by name, so the linker is told to keep its registration.
function(mailroom_add_backend name)
  mailroom_add_library(${name})
  target_link_libraries(mailroom_${name} PUBLIC mailroom::transports PRIVATE fmt::fmt)
  target_link_options(mailroom_${name} INTERFACE "LINKER:--undefined=mailroom_register_${name}")
  target_link_libraries(mailroom_backends INTERFACE mailroom::${name})
endfunction()

function(mailroom_add_program target)
  add_executable(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  mailroom_set_warnings(${target})
  list(LENGTH ARGN count)
  if(count GREATER 1)
    mailroom_unite_folders(${target} ${ARGN})
  endif()
endfunction()
