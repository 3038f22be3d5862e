/*
 * A private temporary folder that goes away however the process ends. Open a zeroed one, put files
 * under its `path`, and close it.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A zeroed one is closed. */
struct scratch {
	/* Set before opening. The folder then stays if the process ends before it is closed. */
	bool must_not_fork;
	char *path;
	/* A child that removes the folder once the other end of this pipe is closed. */
	pid_t sweeper;
	int lifeline;
};

/* It needs closing even if this fails. */
MUST_CHECK struct hwt_error *scratch_open(struct scratch *scratch);

void scratch_close(struct scratch *scratch);
