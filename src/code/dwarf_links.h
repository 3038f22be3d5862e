/* libdw opens the split units that DWARF names by itself, and would wait for ever on a FIFO. */
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"

/* Fails if the .dwo of any unit is a FIFO or a device. */
MUST_CHECK struct hwt_error *dwarf_links_check(Dwarf *dwarf);
