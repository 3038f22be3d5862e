/*
 * Counts the visits that a stream without time pays to code that was replaced at about that time,
 * where nothing tells which of the two ran. It reads every step, but only in such stretches.
 */
#pragma once

#include "decode/selection.h"
#include "decode/window.h"
#include "flow/flow.h"
#include "flow/graph.h"

/* A zeroed one stands at the start of a stream. */
struct remap_watch {
	/* The addresses that changed in this stretch, by process and address. None overlap. */
	VECTOR(struct remap) changed;
	struct context context;
	uint64_t ns;
	uint32_t block;
	bool is_inside;
};

struct remap_scope {
	const struct remaps *remaps;
	const struct graph *graph;
	const windows_t *windows;
	const struct selection *selection;
};

/* Adds the batch's visits to `*visits`. False when memory runs out. */
MUST_CHECK bool remap_watch_batch(struct remap_watch *watch, const struct remap_scope *scope,
				  const struct batch *batch, uint64_t *visits);

void remap_watch_free(struct remap_watch *watch);
