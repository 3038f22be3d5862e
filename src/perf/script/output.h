/*
 * Where the text of `script` goes. Only the thread that reads the flow writes, so that a closed
 * pipe raises its signal there. After the first error nothing more is written.
 */
#pragma once

#include "perf/script/printer.h"

enum {
	/* So much text is worth a write, and still stays in the CPU's cache. */
	OUTPUT_WRITE_SIZE = TUNED(128 << 10, 1 << 10)
};

struct output {
	int fd;
	/* The text goes through `stdout`, which a plugin shares and where a terminal is guarded. */
	bool uses_stdout;
	uint64_t size;
	struct hwt_error *error;
};

/* Empties the text. */
void output_write(struct output *output, struct text *text);

/* Writes what a printer has made. If it has failed, that is the lines before, and then its error.
 */
void output_take(struct output *output, struct printer *printer);
