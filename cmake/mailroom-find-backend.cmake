# Looks for the client libraries of a server back end, and sets mailroom_<name>_FOUND. Each further
# argument is one call of find_package. The installed package calls this too.
function(mailroom_find_backend name debian_packages)
  set(found TRUE)
  foreach(call IN LISTS ARGN)
    separate_arguments(call)
    list(GET call 0 package)
    find_package(${call} QUIET)
    if(NOT ${package}_FOUND)
      set(found FALSE)
    endif()
  endforeach()
  set(mailroom_${name}_FOUND ${found} PARENT_SCOPE)
  set(mailroom_${name}_NOT_FOUND_MESSAGE
    "mailroom::${name} needs its client library; on Debian, install ${debian_packages}" PARENT_SCOPE)
endfunction()
