# The plugins that give a virtual machine its trace units. QEMU loads them, as it does those of plugin/.
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_options(-fno-sanitize=all)
add_link_options(-fno-sanitize=all)

# Debian 12's QEMU takes version 1 of the plugin API, and Debian 13's takes version 2.
foreach(api 1 2)
  add_library(vm-pt-${api} MODULE pt/plugin.c pt/qemu.c pt/unit.c)
  target_compile_definitions(vm-pt-${api} PRIVATE DECLARED_API=${api})
  set_target_properties(vm-pt-${api} PROPERTIES PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/vm)

  add_library(vm-coresight-${api} MODULE coresight/plugin.c coresight/sinks.c coresight/unit.c)
  target_compile_definitions(vm-coresight-${api} PRIVATE DECLARED_API=${api})
  set_target_properties(vm-coresight-${api} PROPERTIES PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/vm)
endforeach()
