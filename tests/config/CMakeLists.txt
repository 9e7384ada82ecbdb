mailroom_add_tests(config mailroom::config rapidcheck)
add_subdirectory(reference)
