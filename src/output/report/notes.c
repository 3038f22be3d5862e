#include "output/report/notes.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/stacks/emulated_time.h"

void note_measure(const struct call_tree *tree, note_taker *take)
{
	if (!tree->is_timed)
		take("the trace has no fine time, so calls are measured in instructions");
	if (call_tree_is_modelled(tree))
		take(MODELLED_TIME_NOTICE);
}

static void note_loss(note_taker *take, uint64_t count, const char *what, const char *why)
{
	char line[160];

	snprintf(line, sizeof(line), "%s %" PRIu64 " time%s: %s", what, count,
		 count == 1 ? "" : "s", why);
	if (count)
		take(line);
}

void note_losses(const struct call_tree *tree, note_taker *take)
{
	for (size_t fault = 0; fault < FAULT_KINDS; fault++)
		if (tree->calls.faults[fault])
			note_loss(take, tree->calls.faults[fault], "trace was lost",
				  fault_message(fault));
	note_loss(take, tree->gaps.truncations, "a buffer was cut short",
		  "the trace outran the recorder");
	note_loss(take, tree->gaps.lost_records, "a record was lost",
		  "threads and names may be wrong");
	for (enum loss loss = 0; loss < LOSS_KINDS; loss++) {
		char line[160];
		snprintf(line, sizeof(line), "%s: %" PRIu64, loss_words(loss)->name,
			 tree->gaps.losses[loss]);
		if (tree->gaps.losses[loss])
			take(line);
	}
}
