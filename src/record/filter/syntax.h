/* Address filters as the user writes them: ACTION PLACE [/ PLACE] [@FILE], one after another. */
#pragma once

#include "record/filter/filter.h"

enum {
	/* No `#n` follows the symbol, so it must be the only one of its name. */
	OCCURRENCE_ONLY = -1,
	OCCURRENCE_GLOBAL = 0,
};

struct filter_place {
	/* NULL if the place is a number. */
	const char *symbol;
	/* Which of the symbols of that name, from 1, or one of the above. */
	int occurrence;
	uint64_t number;
};

struct written_filter {
	enum filter_action action;
	struct filter_place from;
	/* A size, or the last symbol of the range. */
	struct filter_place to;
	bool is_range;
	const char *file;
};

typedef VECTOR(struct written_filter) written_filters_t;

/* The names go into `strings`. */
MUST_CHECK struct hwt_error *filters_parse(const char *text, struct arena *strings,
					   written_filters_t *filters);
