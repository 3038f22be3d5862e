# See unit.h.
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS *.c)
add_executable(unit-tests ${unit_sources})
target_include_directories(unit-tests PRIVATE .)
target_link_libraries(unit-tests PRIVATE libhwtrace)
set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
