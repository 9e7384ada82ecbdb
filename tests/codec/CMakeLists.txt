mailroom_add_tests(codec mailroom::core rapidcheck)

# The file builds as it is, so only the line that a macro adds can make it fail.
target_sources(codec_tests PRIVATE compile_errors.cpp)
mailroom_add_compile_error(codec UNDESCRIBED_MEMBER "has no JSON form. Add BOOST_DESCRIBE_STRUCT")
mailroom_add_compile_error(codec CONST_MEMBER "remove const from its members")
mailroom_add_compile_error(codec NO_DEFAULT_CONSTRUCTOR "add a default constructor")
