/*
 * The state of `script`, shared by three files:
 *
 *   script.c   takes samples and records, and sends the text on its way;
 *   line.c     puts one sample's line together;
 *   branches.c prints runs of branches from pieces that it keeps for each block.
 */
#pragma once

#include "base/text.h"
#include "output/script/layout.h"
#include "output/script/script.h"

/* The start of a line, which is the same for many in a row. */
struct line_start {
	struct text text;
	/* What it was made for. */
	struct context context;
	uint64_t time, period;
	/* Where the fields of the thread end. */
	size_t thread_size;
};

/* A piece of a line. It can be read up to PIECE_SLACK bytes past its end. */
struct piece {
	const char *data;
	size_t size;
};

enum {
	PIECE_SLACK = 96
};

struct block_pieces {
	/* As the source of a branch, and as its target. NULL until needed. */
	struct piece from, to;
};

struct printer {
	struct sink sink;
	struct session *session;
	const struct script_options *options;
	struct line_layouts layouts;
	int fd;
	struct text out;
	struct hwt_error *error;

	struct line_start starts[SYNTHESIZED_EVENTS];
	/* The text of addresses with their symbols, by address, and by mapping and fields. */
	struct table places;
	/* By block id. */
	VECTOR(struct block_pieces) blocks;
	struct arena arena;
	struct text scratch;
};

/* script.c */

/* Writes the text out once there is enough of it. */
void printer_write(struct printer *printer);

enum {
	PRINTER_WRITE_SIZE = 128 * 1024
};

static inline void printer_write_if_full(struct printer *printer)
{
	if (printer->out.size >= PRINTER_WRITE_SIZE)
		printer_write(printer);
}

/* line.c */

/* The fields before the flags. The text can be read PIECE_SLACK bytes past its end. */
struct piece line_start(struct printer *printer, const struct sample *sample);
/* An address, with its symbol and file if the fields have them. */
void line_put_place(struct text *text, uint32_t fields, const struct mapping *mapping,
		    uint64_t address);
void line_print_sample(struct printer *printer, const struct sample *sample);
void line_print_recorded(struct printer *printer, const struct record *record, moment_t moment);
/* Moves the scratch text to where it stays. Empty when memory runs out. */
struct piece printer_keep_scratch(struct printer *printer);

/* branches.c */

void print_branch_run(struct sink *sink, const struct branch_run *run);
