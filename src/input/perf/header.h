/*
 * A perf.data's header, events and optional sections. The loader calls perf_header_read() first and
 * perf_features_read() last, as a pipe stream delivers its events and sections among the records.
 */
#pragma once

#include "input/perf/file.h"
#include "input/recording.h"

/* Reads the sections that were found. A damaged one is a warning. Every event then has a name. */
MUST_CHECK struct hwt_error *perf_features_read(struct recording *recording);

/* Parses an entry of the build-id table, or a BUILD_ID record. False if it is malformed. */
MUST_CHECK bool perf_build_id_parse(struct bytes entry, struct recorded_binary *binary);

/* A length, then that many bytes: the text, a NUL and padding. NULL if it is malformed. */
const char *read_counted_string(struct reader *reader);

/* Each of these takes the body of the record that it is named for. */
MUST_CHECK struct hwt_error *perf_events_read_attr(struct recording *recording, struct reader body);
void perf_events_read_id_index(struct recording *recording, struct reader body);
void perf_events_read_update(struct recording *recording, struct reader body);

/* `contents` are the whole main file, which becomes the first part. */
MUST_CHECK struct hwt_error *perf_header_read(struct recording *recording, struct bytes contents);
