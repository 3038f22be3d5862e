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

/* Appends all that `source` gives, up to its end. */
MUST_CHECK struct hwt_error *spool_drain(int spool, int source);
