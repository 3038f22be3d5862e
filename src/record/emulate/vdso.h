/* Makes a file of the vDSO that QEMU has loaded for a program, so that decoders can read it. */
#pragma once

#include "record/emulate/channel.h"

/*
 * QEMU adds the load address to every address in the ELF tables. This takes it off again, so that
 * all processes have the same file. False if the page is not a whole ELF file.
 */
bool vdso_restore(uint8_t page[VDSO_SIZE], uint64_t load_address);
