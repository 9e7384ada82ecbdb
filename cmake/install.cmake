# The installed tree that find_package(mailroom) reads, and the .deb that holds it.

get_property(libraries GLOBAL PROPERTY MAILROOM_LIBRARIES)
install(TARGETS mailroom mailroom_backends ${libraries} EXPORT mailroom-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(library IN LISTS libraries)
  get_target_property(folder ${library} SOURCE_DIR)
  if(EXISTS "${folder}/include")
    install(DIRECTORY "${folder}/include/" TYPE INCLUDE)
  endif()
endforeach()
if(TARGET mailroom_cli)
  install(TARGETS mailroom_cli)
  if(NOT CMAKE_CROSSCOMPILING)
    set(shells bash zsh fish)
    set(completions bash-completion/completions/mailroom zsh/vendor-completions/_mailroom
                    fish/vendor_completions.d/mailroom.fish)
    foreach(shell path IN ZIP_LISTS shells completions)
      set(script "${PROJECT_BINARY_DIR}/completion/${path}")
      cmake_path(GET script PARENT_PATH folder)
      file(MAKE_DIRECTORY "${folder}")
      install(CODE "execute_process(COMMAND \"$<TARGET_FILE:mailroom_cli>\" completion ${shell}
                    OUTPUT_FILE \"${script}\" COMMAND_ERROR_IS_FATAL ANY)")
    endforeach()
    install(DIRECTORY "${PROJECT_BINARY_DIR}/completion/" TYPE DATA)
  endif()
endif()
install(FILES LICENSE TYPE DOC RENAME copyright)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/mailroom)
configure_file(cmake/mailroom-config.cmake.in mailroom-config.cmake @ONLY)
write_basic_package_version_file(mailroom-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT mailroom-targets NAMESPACE mailroom:: DESTINATION ${package_folder})
file(GLOB find_modules cmake/Find*.cmake)
install(FILES ${find_modules} cmake/mailroom-find-backend.cmake
              "${PROJECT_BINARY_DIR}/mailroom-config.cmake"
              "${PROJECT_BINARY_DIR}/mailroom-config-version.cmake"
        DESTINATION ${package_folder})

# Installing the .deb is enough to build a program: it depends on what the scripts would install,
# and on make, which CMake generates for by default. A server's client library is only suggested.
set(package_lists "${PROJECT_SOURCE_DIR}/scripts/lib/packages.sh")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${package_lists}")
file(READ "${package_lists}" lists)
foreach(name library_packages client_packages)
  if(NOT lists MATCHES "\n${name}=\\(([^)]+)\\)")
    message(FATAL_ERROR "${package_lists} sets no ${name}")
  endif()
  string(REGEX REPLACE "[ \n]+" ", " ${name} "${CMAKE_MATCH_1}")
endforeach()
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${library_packages}, make")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "${client_packages}")

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The mailroom authors")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The mailroom command, headers and static libraries.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
