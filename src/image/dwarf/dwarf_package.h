/* A .dwp file, in which the sections of many .dwo files lie end to end. */
#pragma once

#include "image/elf_file.h"

bool is_dwarf_package(const struct elf_file *file);

/*
 * Points the section headers at one unit's parts, so that the file reads as that unit's .dwo. Its
 * bytes must be writable, and no section may have been read yet. False if the unit is not in it.
 */
bool dwarf_package_narrow(const struct elf_file *file, uint64_t unit_id);
