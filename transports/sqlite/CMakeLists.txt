mailroom_add_backend(sqlite)
target_link_libraries(mailroom_sqlite PRIVATE mailroom::sql SQLite::SQLite3 Threads::Threads)
