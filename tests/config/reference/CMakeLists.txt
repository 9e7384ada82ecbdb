# A program of its own: it must see every back end's settings, and none that a test registers.
mailroom_add_tests(settings_page mailroom::core mailroom::backends)
target_compile_definitions(settings_page_tests PRIVATE
  SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
