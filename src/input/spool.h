/*
 * Nameless temporary files. What cannot be mapped where it is (a pipe, compressed records) is
 * written to one and mapped from there, so that memory does not grow with the input.
 */
#pragma once

#include "base/error.h"
#include "base/reader.h"

/* In $TMPDIR, or else in /tmp. The caller closes it. */
MUST_CHECK struct hwt_error *spool_create(int *spool);

MUST_CHECK struct hwt_error *spool_write(int spool, struct bytes bytes);

/* Maps the input that the user named, which can also be a FIFO or "-". It can be empty. */
MUST_CHECK struct hwt_error *spool_map_input(const char *path, struct bytes *contents);

/* What messages call it. */
const char *input_name(const char *path);
