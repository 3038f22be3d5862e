#include "output/report/notes.h"

#include <inttypes.h>
#include <stdio.h>

void note_measure(const struct call_tree *tree, note_taker *take)
{
	if (!tree->is_timed)
		take("the trace has no fine time, so calls are measured in instructions");
	if (call_tree_is_modelled(tree))
		take(MODELLED_TIME_NOTICE);
}

void note_losses(const struct call_tree *tree, note_taker *take)
{
	for (enum loss loss = 0; loss < LOSS_GAP_KINDS; loss++) {
		uint64_t count = tree->losses.of[loss];
		const char *name = loss_words(loss)->name;
		char line[160];

		if (loss_is_rare(loss))
			snprintf(line, sizeof(line), "%s: %" PRIu64, name, count);
		else
			snprintf(line, sizeof(line), "trace was lost %" PRIu64 " time%s: %s", count,
				 count == 1 ? "" : "s", name);
		if (count)
			take(line);
	}
}
