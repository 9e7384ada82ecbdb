mailroom_add_tests(sqlite conformance_sandbox SQLite::SQLite3)
