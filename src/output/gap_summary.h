/* What a decode lacked, what that cost, and what would mend it. */
#pragma once

#include "analysis/gap_notes.h"
#include "base/text.h"

/* Adds indented lines that are safe for a terminal, or none if there are no gaps. */
void gap_notes_text(const struct gap_notes *notes, struct text *text);

/* The same, straight from a decode. */
void gap_summary_text(const struct gaps *gaps, struct text *text);

/* Adds one of the flaws in the image's report, with a final zero. */
void gap_summary_flaw(const struct image *image, const char *flaw, struct text *text);

/* Adds a warning for each file of another build that has cost only symbols or source lines. */
void gap_summary_wrong_files(const struct gaps *gaps, const struct history *history,
			     struct text *text);
