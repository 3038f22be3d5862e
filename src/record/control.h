/*
 * perf's --control: commands that another program sends to a recording, one to a line. A recorder
 * polls `fd`, carries out what control_next() gives, and acknowledges each command.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum control_command {
	CONTROL_NONE,
	CONTROL_ENABLE,
	CONTROL_DISABLE,
	CONTROL_SNAPSHOT,
	CONTROL_STOP,
	CONTROL_PING,
};

struct control {
	/* To be polled. -1, which poll() skips, if there is none or the other end has closed. */
	int fd;
	int ack_fd;
	bool owns_fds;
	char line[64];
	size_t length;
};

/*
 * `option` is "fifo:CONTROL[,ACK]", "fd:CONTROL[,ACK]" or NULL. A command that is started after
 * this does not inherit the descriptors. It needs closing even if this fails.
 */
MUST_CHECK struct hwt_error *control_open(struct control *control, const char *option);

/* The next command that has arrived, without blocking. Unknown ones are skipped, unanswered. */
enum control_command control_next(struct control *control);

/* To be called when a command has been carried out. */
void control_acknowledge(const struct control *control);

void control_close(struct control *control);
