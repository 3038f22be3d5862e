/* libdw's handle on an ELF file that is mapped read-only. */
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"
#include "image/elf_file.h"

struct dwarf_file {
	Dwarf *dwarf;
	/* libelf inflates sections by changing their headers, so such a file is copied. */
	void *copy;
	struct elf_file copied_file;
};

/* `elf` must outlive it. It needs closing even if this fails. */
MUST_CHECK struct hwt_error *dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf);

/* A zeroed one can be closed too. */
void dwarf_file_close(struct dwarf_file *file);
