/* A loaded plugin. It is also the context that the plugin hands back when it calls us. */
#pragma once

#include "image/dwarf/lines.h"
#include "perf/script/dlfilter.h"
#include "perf/script/dlfilter_abi.h"

struct dlfilter {
	const struct dlfilter_options *options;
	struct session *session;
	void *library, *data;
	dlfilter_judge_fn *judges[2];
	bool started;

	/* NULL outside a call of a judge. */
	const struct dlfilter_subject *subject;
	/* What the plugin was last lent. A place's size is 0 until it is resolved. */
	struct dlfilter_place ip, target;
	struct perf_event_attr attr;
	/* Of struct binary_facts, by image. */
	struct table binaries;
	struct lines lines;
	struct arena arena;
};

extern const struct dlfilter_services dlfilter_services;
