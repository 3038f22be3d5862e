/*
 * The state of `script`, private to this folder. script.c sets up a struct printer and feeds it
 * samples. line.c puts a sample's line together from the fields that printer.c, words.c, calls.c
 * and branch_stack.c print. branches.c is a faster way for whole runs of branches.
 *
 * All of them append to `out`. When memory runs out they set its `failed`, and printer_write()
 * turns that into the error.
 */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "image/dwarf/source_files.h"
#include "perf/script/options.h"
#include "perf/synthesized.h"

enum {
	/* How far branches.c may read past the end of a text, as it copies fixed amounts. */
	TEXT_SLACK = 96,
	PRINTER_WRITE_SIZE = 128 * 1024,
	/* The columns for each level of calls. */
	CALL_INDENT = 4,
};

/* What the lines of one event look like. */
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

/* Part of a line, formatted once and copied many times. `data` is NULL until then. */
struct cached_text {
	const char *data;
	size_t size;
};

struct block_texts {
	/* As the source of a branch, and as its target. NULL until needed. */
	struct cached_text from, to;
};

typedef VECTOR(struct block_texts) block_texts_t;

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

struct printer {
	struct sink sink;
	struct session *session;
	const struct script_options *options;
	struct line_layouts layouts;
	int fd;
	/* The text goes through `stdout`, which a plugin shares and where a terminal is guarded. */
	bool uses_stdout;
	struct text out;
	struct hwt_error *error;
	/* The options leave some threads or places out. */
	bool filters;
	/* NULL without --dlfilter. */
	struct dlfilter *plugin;
	/* The first of the sideband's records that is still to be printed or skipped. */
	moment_t next_record;
	/* What relative times count from. 0 before the first. */
	uint64_t time_origin;

	struct line_start starts[SYNTHESIZED_EVENTS];
	/* Of struct cached_text, by address and mapping. */
	struct table places, instructions, source_lines;
	/* By block id: the halves of a branch's line, and the names that callindent shows. */
	block_texts_t blocks, call_names;
	/* Of struct call_name, by address and mapping. */
	struct table callees;
	/* By thread: the source line that it showed last, and its struct graph_state. */
	struct table last_shown, graph_states;
	/* Of the callindent field. It changes rarely, so that the next field lines up. */
	size_t call_width;

	struct lines lines;
	struct source_files files;
	struct disassembler disassembler;
	struct instruction_decoder decoder;
	/* Holds the entries of all the tables. */
	struct arena arena;
	struct text scratch;
	/* The call chain of the current recorded sample, if it had deferred frames to join. */
	struct text call_chain;
};

/* printer.c. Any `mapping` can be NULL. */

/* Ends the decode. Only the first error is kept. */
void printer_fail(struct printer *printer, struct hwt_error *error);
/* Finds the entry of one of the printer's tables, or adds a zeroed one. NULL without memory. */
void *printer_entry(struct printer *printer, struct table *table, uint64_t key0, uint64_t key1,
		    size_t size);
/* Moves the scratch text to where it stays. Empty when memory runs out. */
struct cached_text printer_keep_scratch(struct printer *printer);

/* Writes the text out once there is enough of it. */
void printer_write(struct printer *printer);

static inline void printer_write_if_full(struct printer *printer)
{
	if (printer->out.size >= PRINTER_WRITE_SIZE)
		printer_write(printer);
}

static inline const struct mapping *sample_mapping_at(const struct printer *printer,
						      const struct sample *sample, uint64_t address)
{
	return history_mapping(printer->session->history, sample->context->task.space, address);
}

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

/* words.c */

/* The flags field, with the spaces around it. */
void put_flags(struct text *text, uint32_t flags);
/* The synth field, also of a sample that `inject` wrote. */
void put_payload(struct text *text, const struct line *line, const struct recording *recording);

/* calls.c. These need samples that have their depth. */

/* The callindent field: the function that a branch enters or leaves, indented by its depth. */
void calls_print_indented(struct printer *printer, const struct sample *sample);
/* The parts of that: a function's name, and the field's width for text of this length. */
void calls_put_name(struct printer *printer, struct text *text, const struct mapping *mapping,
		    uint64_t address);
size_t calls_fit(struct printer *printer, size_t length);
/* Whether the sample is a call of a function that --graph-function names, or lies below one. */
bool calls_is_in_graph(struct printer *printer, const struct sample *sample);

/* branch_stack.c */

void branch_stack_print(struct printer *printer, const struct line *line);
void branch_stack_print_code(struct printer *printer, const struct line *line);

/* line.c */

/* The fields before the flags. The text can be read TEXT_SLACK bytes past its end. */
struct cached_text line_start(struct printer *printer, const struct sample *sample);
void line_print_sample(struct sink *sink, const struct sample *sample);
void line_print_recorded(struct sink *sink, const struct record *record, moment_t moment);

/* The fields before the text of a record that is no sample. */
void line_put_record_start(struct printer *printer, const struct line_layout *layout,
			   const struct context *context, const struct record *record);

/* branches.c */

/* Whether the options let a line be made of the texts that are kept for each block. */
bool can_print_branch_runs(const struct printer *printer);
void print_branch_run(struct sink *sink, const struct branch_run *run);
