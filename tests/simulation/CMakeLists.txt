mailroom_add_tests(simulation mailroom::mailroom fmt::fmt)
target_sources(simulation_tests PRIVATE
  delivery_schedule.cpp faulty_link.cpp referee.cpp service.cpp supervision_schedule.cpp
  workers.cpp world.cpp)
# It drives the actors from below the public surface, where there are threads and real time.
target_include_directories(simulation_tests PRIVATE
  "${PROJECT_SOURCE_DIR}/actors/src" "${PROJECT_SOURCE_DIR}/supervision/src")
