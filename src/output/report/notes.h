/* What a reader must know before trusting the figures. Each note is one line. */
#pragma once

#include "analysis/stacks/call_tree.h"

typedef void note_taker(const char *line);

/* That the times are missing, or are an emulator's. */
void note_measure(const struct call_tree *tree, note_taker *take);

void note_losses(const struct call_tree *tree, note_taker *take);
