/* The optional sections of a perf.data: its origin, its events' names and its build ids. */
#pragma once

#include "input/perf/file.h"
#include "input/recording.h"

/* Reads the sections that were found. A damaged one is a warning. Every event then has a name. */
MUST_CHECK struct hwt_error *perf_features_read(struct recording *recording);

/* Parses an entry of the build-id table, or a BUILD_ID record. False if it is malformed. */
MUST_CHECK bool perf_build_id_parse(struct bytes entry, struct recorded_binary *binary);

/* A length, then that many bytes: the text, a NUL and padding. NULL if it is malformed. */
const char *read_counted_string(struct reader *reader);
