/*
 * The record of losses in words: what a decode lacked, what that cost, and what would mend it. Each
 * command ends with this text on standard error, and `stat` has it in its output too.
 */
#pragma once

#include "analysis/stacks/call_tree.h"
#include "base/text.h"
#include "decode/session.h"

/* Takes a line that the reader of a call tree must know before trusting its figures. */
typedef void note_taker(const char *line);

/* One notes that times are missing or emulated, and the other each kind of loss. */
void note_measure(const struct call_tree *tree, note_taker *take);
void note_losses(const struct call_tree *tree, note_taker *take);

/* Adds indented lines that are safe for a terminal, or none if there are no gaps. */
void loss_summary_text(const struct losses *losses, struct text *text);

/* Adds one of the flaws in the image's report, with a final zero. */
void loss_summary_flaw(const struct image *image, const char *flaw, struct text *text);

/* Adds a warning for each file of another build that has cost only symbols or source lines. */
void loss_summary_wrong_files(const struct session *session, struct text *text);
