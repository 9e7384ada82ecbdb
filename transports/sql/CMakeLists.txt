mailroom_add_library(sql)
target_link_libraries(mailroom_sql PUBLIC mailroom::transports PRIVATE fmt::fmt)
