#include "output/report/notes.h"

#include <inttypes.h>
#include <stdio.h>

void note_measure(const struct call_tree *tree, note_taker *take)
{
	if (!tree->is_timed)
		take("the trace has no fine time, so calls are measured in instructions");
	if (tree->is_emulated)
		take(EMULATED_NOTICE);
}

void note_losses(const struct call_tree *tree, note_taker *take)
{
	char line[160];

	for (size_t fault = 0; fault < FAULT_KINDS; fault++) {
		uint64_t count = tree->calls.faults[fault];
		if (!count)
			continue;
		snprintf(line, sizeof(line), "trace was lost in %" PRIu64 " place%s: %s", count,
			 count == 1 ? "" : "s", fault_message(fault));
		take(line);
	}
}
