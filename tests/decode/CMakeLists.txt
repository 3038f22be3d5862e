add_executable(chunk-probe chunk_probe.c)
target_link_libraries(chunk-probe PRIVATE libhwtrace)
set_target_properties(chunk-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
