mailroom_add_backend(postgres)
target_link_libraries(mailroom_postgres PRIVATE mailroom::sql PostgreSQL::PostgreSQL Threads::Threads)
