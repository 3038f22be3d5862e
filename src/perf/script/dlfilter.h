/*
 * --dlfilter: a plugin, written for perf, that sees each sample and can drop it. dlfilter_open()
 * loads and starts it, dlfilter_apply() shows it a sample, and dlfilter_close() stops it.
 */
#pragma once

#include <stdio.h>

#include "decode/session.h"
#include "perf/sample.h"

struct dlfilter;

struct dlfilter_options {
	/* NULL for no plugin. */
	const char *path;
	VECTOR(char *) arguments;
};

/* A sample, with what a plugin can ask about it. */
struct dlfilter_subject {
	const struct sample *sample;
	const struct event *event;
	/* NULL for a sample that was made from the trace. */
	const struct record *record;
	uint64_t id;
	/* The one at the sample's ip. It can be empty. */
	struct bytes instruction;
	bool address_has_symbol;
	/* The options that select samples do not select this one. */
	bool filtered;
};

/* The options and the session outlive the plugin. It needs closing even if this fails. */
MUST_CHECK struct hwt_error *dlfilter_open(const struct dlfilter_options *options,
					   struct session *session, struct dlfilter **opened);

/* Calls its filter_event_early(), and then filter_event() if the sample is still selected. */
MUST_CHECK struct hwt_error *dlfilter_apply(struct dlfilter *filter,
					    const struct dlfilter_subject *subject, bool *keep);

/* Stops and unloads it. Takes NULL too. */
void dlfilter_close(struct dlfilter *filter);

/* The plugins in the working folder and in perf's, with their descriptions. */
void dlfilter_list(FILE *out);
