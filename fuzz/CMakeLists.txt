# Every other C file here is a target.
file(GLOB targets CONFIGURE_DEPENDS *.c)
list(FILTER targets EXCLUDE REGEX "/(common|wrappers|replay)\\.c$")

add_library(fuzz-common OBJECT common.c decoding/decoding.c decoding/pieces.c)
target_include_directories(fuzz-common PUBLIC .)
target_link_libraries(fuzz-common PUBLIC commands)
add_library(fuzz-wrappers OBJECT wrappers.c)
target_link_libraries(fuzz-wrappers PRIVATE libhwtrace)

if(NOT HWTRACE_FUZZ)
  # The tests replay seeds and kept inputs with this. It finds a target by its symbol.
  add_executable(fuzz-replay replay.c ${targets})
  target_link_libraries(fuzz-replay PRIVATE fuzz-common commands)
  set_target_properties(fuzz-replay PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  if(HWTRACE_FUZZ)
    add_executable(fuzz-${name} ${source})
    target_link_libraries(fuzz-${name} PRIVATE fuzz-common fuzz-wrappers commands)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer
      LINKER:--wrap=mmap64,--wrap=munmap,--wrap=open64,--wrap=fork)
    set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  else()
    set_source_files_properties(${source} PROPERTIES
      COMPILE_DEFINITIONS LLVMFuzzerTestOneInput=fuzz_target_${name})
  endif()
endforeach()
