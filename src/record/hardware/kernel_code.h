/* Where the running kernel and its modules have their code, for a trace that includes them. */
#pragma once

#include "writer/perf_records.h"

struct kernel_code {
	/* The symbol by which a reader tells how far the kernel has been moved, and its address. */
	const char *anchor;
	uint64_t start, end;
};

/* From /proc/kallsyms. */
MUST_CHECK struct hwt_error *kernel_code_read(struct kernel_code *code);

/* Writes the mappings and build ids. `stamp` gives the form of the records' trailer. */
void kernel_code_describe(const struct kernel_code *code, struct perf_writer *writer,
			  const struct sample_id *stamp);
