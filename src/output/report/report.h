/* `hwtrace report`: where the time went, as a table for people or for programs. */
#pragma once

#include "decode/session.h"

enum report_group {
	GROUP_FUNCTION,
	GROUP_BINARY,
	GROUP_THREAD,
	GROUP_LINE,
};

/* Self and total are in time if there is any, and otherwise in instructions. */
enum report_sort {
	SORT_SELF,
	SORT_TOTAL,
	SORT_SELF_INSTRUCTIONS,
	SORT_TOTAL_INSTRUCTIONS,
	SORT_CALLS,
	SORT_LEAST,
	SORT_MEDIAN,
	SORT_P99,
	SORT_LONGEST,
	SORT_NAME,
};

enum report_format {
	REPORT_TEXT,
	REPORT_JSON,
	REPORT_CSV,
};

struct report_request {
	enum report_group group;
	enum report_sort sort;
	enum report_format format;
	bool as_tree;
	/* If given, the report is of the functions with this name alone. */
	const char *function;
	/* The most rows, and the most characters in a line of text. 0 is no bound. */
	size_t limit, width;
	/* Takes the notes that a format has no room for. */
	void (*warn)(const char *message);
};

/* To standard output. */
MUST_CHECK struct hwt_error *report_print(struct session *session,
					  const struct report_request *request);
