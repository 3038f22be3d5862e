/*
 * The state of `script`, shared by these files:
 *
 *   script.c       takes samples and records, and sends the text on its way;
 *   line.c         puts one sample's line together, from the fields that the next three print;
 *   places.c       addresses, symbols and call chains;
 *   code_fields.c  instructions and source lines;
 *   branch_stack.c last branches;
 *   branches.c     prints runs of branches from pieces that it keeps for each block.
 */
#pragma once

#include "arch/disassemble.h"
#include "base/text.h"
#include "image/dwarf/source_files.h"
#include "perf/script/calls.h"
#include "perf/script/options.h"
#include "perf/synthesized.h"

struct line_layout {
	/* 0 hides the event. */
	uint32_t fields;
	const char *name;
	/* Its lines have the form "from => to". */
	bool is_branch;
	/* Its addr field is a place in the code or the data, so it has a symbol. */
	bool addr_has_symbol;
	bool has_call_chain;
};

struct line_layouts {
	/* By synthesized_index(). */
	struct line_layout synthesized[SYNTHESIZED_EVENTS];
	/* As the recording's events. */
	struct line_layout *recorded;
	int name_width;
	struct synthesized_events events;
};

/* The start of a line, which is the same for many in a row. */
struct line_start {
	struct text text;
	/* What it was made for. */
	struct context context;
	uint64_t time, period;
	/* Where the fields of the thread end, and the time's digits. */
	size_t thread_size, time_end;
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

typedef VECTOR(struct block_pieces) block_pieces_t;

/* A sample on its way to being printed, whether it was recorded or made from the trace. */
struct line {
	const struct line_layout *layout;
	const struct sample *sample;
	/* NULL for a sample that was made from the trace. */
	const struct record *record;
	/* Of the sample's ip. NULL if there is none, or if no field needs it. */
	const struct mapping *mapping;
	bool has_call_chain;
	/* The branch stack holds the user's part of the call chain. */
	bool branches_are_calls;
	/* Laid out as in a record. */
	struct bytes call_chain, branch_stack;
};

struct code_cache {
	/* Pieces, as printer_piece() keeps them. */
	struct table instructions, source_lines;
	/* The source line that each thread showed last. */
	struct table last_shown;
	struct lines lines;
	struct source_files files;
	struct disassembler disassembler;
	struct instruction_decoder decoder;
};

struct printer {
	struct sink sink;
	struct session *session;
	const struct script_options *options;
	struct line_layouts layouts;
	int fd;
	/* A plugin prints there too, and the program guards a terminal there. */
	bool uses_stdout;
	struct text out;
	struct hwt_error *error;
	/* The options leave some threads or places out. */
	bool filters;
	/* NULL without --dlfilter. */
	struct dlfilter *plugin;
	/* The first of the sideband that has not had its turn. */
	moment_t next_record;
	/* What relative times count from. 0 before the first. */
	uint64_t time_origin;

	struct line_start starts[SYNTHESIZED_EVENTS];
	/* The text of addresses with their symbols, by address, and by mapping and fields. */
	struct table places;
	struct code_cache code;
	struct call_view calls;
	/* By block id. */
	block_pieces_t blocks;
	/* The same for callindent's names. */
	block_pieces_t call_names;
	struct arena arena;
	struct text scratch;
	/* That of the recorded sample at hand, if it had to be put together. */
	struct text call_chain;
};

/* script.c */

/* Ends the decode. Only the first error is kept. */
void printer_fail(struct printer *printer, struct hwt_error *error);
/*
 * The piece that `table` keeps for an address, whose data is NULL at first. `variant` is below 28.
 * NULL when memory runs out.
 */
struct piece *printer_piece(struct printer *printer, struct table *table,
			    const struct mapping *mapping, uint64_t address, unsigned variant);
/* Moves the scratch text to where it stays. Empty when memory runs out. */
struct piece printer_keep_scratch(struct printer *printer);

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
/* The time for a line that is about to be printed. */
uint64_t line_shown_time(struct printer *printer, uint64_t time);
void line_print_sample(struct printer *printer, const struct sample *sample);
void line_print_recorded(struct printer *printer, const struct record *record, moment_t moment);

/* The fields before the text of a record that is no sample. */
void line_put_record_start(struct printer *printer, const struct line_layout *layout,
			   const struct context *context, const struct record *record);

/* places.c */

/*
 * For the name that was just added, from `start` on. The guard of a terminal cannot tell a name's
 * newlines and tabs from ours, so with FIELD_PLAIN_NAMES they become '?' here.
 */
void line_end_name(struct text *text, uint32_t fields, size_t start);

void line_put_symbol(struct text *text, uint32_t fields, const struct mapping *mapping,
		     uint64_t address);

/* What comes before callindent where no address shows the file. */
void line_put_calling_file(struct text *text, uint32_t fields, const struct mapping *mapping);
void line_put_file(struct text *text, uint32_t fields, const struct mapping *mapping,
		   uint64_t address);
/* An address, with its symbol and file if the fields have them. */
void line_put_place(struct text *text, uint32_t fields, const struct mapping *mapping,
		    uint64_t address);
/* The same, from a cache. */
void line_print_place(struct printer *printer, uint32_t fields, const struct mapping *mapping,
		      uint64_t address);
/* Looks only on the side of the kernel boundary that `cpu_mode` names. */
const struct mapping *line_sided_mapping(const struct printer *printer, space_t space,
					 uint64_t address, unsigned cpu_mode);
void line_print_call_chain(struct printer *printer, const struct line *line);

/* code_fields.c. Any `mapping` can be NULL. */

/* Its size is 0 if there is none. */
struct instruction code_instruction(struct printer *printer, const struct mapping *mapping,
				    uint64_t address, enum isa isa);
void code_put_bytes(struct text *text, struct bytes code);
/* An unknown instruction is shown as bytes. */
void code_put_disassembly(struct printer *printer, struct text *text, struct bytes code,
			  uint64_t address, enum isa isa);
void code_print_instruction(struct printer *printer, uint32_t fields, const struct mapping *mapping,
			    uint64_t address, enum isa isa);
void code_print_source_line(struct printer *printer, const char *prefix,
			    const struct mapping *mapping, uint64_t address);
/* The line of source text, unless it is the one that the thread showed last. */
void code_print_source(struct printer *printer, int32_t tid, const struct mapping *mapping,
		       uint64_t address);
void code_cache_free(struct code_cache *cache);

/* branch_stack.c */

void branch_stack_print(struct printer *printer, const struct line *line);
void branch_stack_print_code(struct printer *printer, const struct line *line);

/* branches.c */

/* Whether the options let a line be made of such pieces. */
bool can_print_branch_runs(const struct printer *printer);
void print_branch_run(struct sink *sink, const struct branch_run *run);
