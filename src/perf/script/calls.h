/* The callindent field, and --graph-function. Both need a sink that tracks stacks. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/text.h"
#include "perf/sample.h"

enum {
	CALL_INDENT = 4
};

/* All but `history` start as zero. */
struct call_view {
	const struct history *history;
	/* Of the field, which changes rarely so that the next one lines up. */
	size_t width;
	/* Of struct call_name, by address and mapping. */
	struct table names;
	/* Of struct graph_state, by thread. */
	struct table threads;
	struct arena arena;
	bool out_of_memory;
};

void call_view_free(struct call_view *view);

/* The function that a branch enters or leaves, indented by its depth. */
void call_view_put_indented(struct call_view *view, struct text *text, const struct sample *sample);

/* The parts of that: a function's name, and the field's width for text of this length. */
void call_view_put_name(struct call_view *view, struct text *text, const struct mapping *mapping,
			uint64_t address);
size_t call_view_fit(struct call_view *view, size_t length);

/* Whether the sample is a call of one of the comma-separated functions, or lies below one. */
bool call_view_is_in_graph(struct call_view *view, const char *functions,
			   const struct sample *sample);
