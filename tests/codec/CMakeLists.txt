mailroom_add_tests(codec mailroom::core rapidcheck)

# The file builds as it is, so only the line that a macro adds can make it fail.
target_sources(codec_tests PRIVATE compile_errors.cpp)

function(mailroom_expect_compile_error macro sentence)
  string(TOLOWER "codec_refuses_${macro}" name)
  add_test(NAME ${name} COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${macro}
            "-I$<JOIN:$<TARGET_PROPERTY:codec_tests,INCLUDE_DIRECTORIES>,;-I>"
            ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors.cpp)
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${sentence}")
endfunction()

mailroom_expect_compile_error(UNDESCRIBED_MEMBER "has no JSON form. Add BOOST_DESCRIBE_STRUCT")
mailroom_expect_compile_error(CONST_MEMBER "remove const from its members")
mailroom_expect_compile_error(NO_DEFAULT_CONSTRUCTOR "add a default constructor")
