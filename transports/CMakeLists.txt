mailroom_add_library(transports)
target_link_libraries(mailroom_transports PUBLIC mailroom::supervision PRIVATE fmt::fmt)

add_subdirectory(memory)
add_subdirectory(sql)
add_subdirectory(sqlite)
add_subdirectory(postgres)
add_subdirectory(mysql)
