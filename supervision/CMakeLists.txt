mailroom_add_library(supervision)
target_link_libraries(mailroom_supervision PUBLIC mailroom::config CAF::core PRIVATE fmt::fmt)
