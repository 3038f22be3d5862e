/* The files that debug information refers to: dwz's shared one, and those of split units. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* False if one is a FIFO or a device. libdw opens them by itself and unchecked, and could block. */
bool dwarf_links_are_safe(Dwarf *dwarf);
