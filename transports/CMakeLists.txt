mailroom_add_library(transports)
target_link_libraries(mailroom_transports PUBLIC mailroom::supervision PRIVATE fmt::fmt)

foreach(folder memory sql sqlite ${MAILROOM_SERVER_BACKENDS})
  add_subdirectory(${folder})
endforeach()
