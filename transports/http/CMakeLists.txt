mailroom_add_library(http)
target_link_libraries(mailroom_http PUBLIC mailroom::supervision
                                    PRIVATE CURL::libcurl fmt::fmt Threads::Threads)
