mailroom_add_tests(supervision mailroom::supervision)
