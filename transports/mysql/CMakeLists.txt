mailroom_add_backend(mysql)
target_link_libraries(mailroom_mysql PRIVATE mailroom::sql MariaDB::client)
