/*
 * The command that is recorded, and the signals that steer a recording. From workload_open() to
 * workload_close() the calling thread blocks those signals, as well as SIGPIPE and SIGXFSZ, so
 * that a failed write is an error like any other. The command inherits none of this.
 *
 * A recorder starts the command, which is held before its exec, opens its events, releases the
 * command, and then polls `fd` until workload_events() says that the recording is over.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum workload_event {
	WORKLOAD_EXITED = 1 << 0,
	/*
	 * SIGINT, SIGQUIT, SIGTERM or SIGHUP, which the command has had too. What the terminal
	 * sends to a running command is that command's business, but for a second Ctrl-C.
	 */
	WORKLOAD_INTERRUPTED = 1 << 1,
	/* SIGUSR2. */
	WORKLOAD_SNAPSHOT = 1 << 2,
};

struct workload {
	/* To be polled. When it can be read, call workload_events(). */
	int fd;
	/* 0 if there is no command. */
	pid_t pid;
	bool running;
	/* As waitpid() gives it. -1 until the command has ended. */
	int wait_status;

	const char *name;
	/* A socket to the command while it is held, else -1. */
	int gate;
	bool interrupted;
	/* It is followed with ptrace, and waits for workload_step(). The status is that of its
	 * stop. */
	bool is_hooked, is_held;
	int held_status;
	bool had_terminal, has_had_ctrl_c;
	sigset_t original_mask;
	struct sigaction original_child_action;
};

/* The workload needs closing even if this fails. */
MUST_CHECK struct hwt_error *workload_open(struct workload *workload);

/*
 * Forks, and holds the child just before it executes `command`, which is sought on PATH.
 * `environment` is NULL for our own. `output` is where the recording goes: if that is the standard
 * output, the command gets the standard error in its place.
 */
MUST_CHECK struct hwt_error *workload_start(struct workload *workload, char *const *command,
					    char *const *environment, const char *output);

/*
 * Call this before the release, to have the command's first thread held at each exec and system
 * call. So a recorder can act on a new mapping before its code runs. False if ptrace is forbidden.
 */
bool workload_hook(struct workload *workload);

/* If the command is held, it goes on to its next system call, or for good. */
void workload_step(struct workload *workload, bool unhook);

/* Returns when the command has been executed, or with the reason why it cannot be. */
MUST_CHECK struct hwt_error *workload_release(struct workload *workload);

/* The set of workload_event that has happened since the last call. It does not block. */
unsigned workload_events(struct workload *workload);

/* Returns when the command has ended, or we have been interrupted. */
void workload_await(struct workload *workload);

/* Ends the command, and restores the signals. `wait_status` stays. */
void workload_close(struct workload *workload);
