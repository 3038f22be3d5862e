#include "record/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	GRACE_MS = 1000,
	EXIT_NOT_RUN = 127,
};

static bool is_ignored(int number)
{
	struct sigaction action;
	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static bool has_terminal(void)
{
	int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

struct hwt_error *workload_open(struct workload *workload)
{
	static const int numbers[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR2, SIGPIPE, SIGXFSZ};
	*workload =
		(struct workload){.wait_status = -1, .gate = -1, .had_terminal = has_terminal()};
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaddset(&signals, numbers[i]);
	/* Under nohup the recording goes on. */
	if (!is_ignored(SIGHUP))
		sigaddset(&signals, SIGHUP);

	sigprocmask(SIG_BLOCK, &signals, &workload->original_mask);
	/* While SIGCHLD is ignored, children leave no status. */
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
		  &workload->original_child_action);
	workload->fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	return workload->fd < 0 ? error_os("cannot watch for signals") : NULL;
}

static void restore_signals(const struct workload *workload)
{
	sigaction(SIGCHLD, &workload->original_child_action, NULL);
	sigprocmask(SIG_SETMASK, &workload->original_mask, NULL);
}

/* The gate closes on exec. If exec fails, errno goes back through it. */
_Noreturn static void run_child(const struct workload *workload, int gate, char *const *command,
				char *const *environment)
{
	char go;
	if (read(gate, &go, 1) == 1) {
		restore_signals(workload);
		execvpe(command[0], command, environment ? environment : environ);
		int cause = errno;
		send(gate, &cause, sizeof(cause), MSG_NOSIGNAL);
	}
	_exit(EXIT_NOT_RUN);
}

struct hwt_error *workload_start(struct workload *workload, char *const *command,
				 char *const *environment, const char *output)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os("cannot start %s", command[0]);
	pid_t pid = fork();
	if (pid == 0) {
		close(ends[0]);
		if (output && (strcmp(output, "-") == 0 || strcmp(output, "/dev/stdout") == 0))
			dup2(STDERR_FILENO, STDOUT_FILENO);
		run_child(workload, ends[1], command, environment);
	}
	struct hwt_error *error = pid < 0 ? error_os("cannot start %s", command[0]) : NULL;
	close(ends[1]);
	workload->gate = ends[0];
	workload->name = command[0];
	workload->pid = MAX(pid, 0);
	workload->running = pid > 0;
	workload->wait_status = -1;
	return error;
}

static void close_gate(struct workload *workload)
{
	if (workload->gate >= 0)
		close(workload->gate);
	workload->gate = -1;
}

static bool reap(struct workload *workload, int options)
{
	int status = -1;

	if (!workload->running || waitpid(workload->pid, &status, options) == 0)
		return false;
	workload->is_held = WIFSTOPPED(status);
	if (workload->is_held) {
		workload->held_status = status;
		return false;
	}
	workload->wait_status = status;
	workload->running = workload->is_hooked = false;
	return true;
}

bool workload_hook(struct workload *workload)
{
	workload->is_hooked = ptrace(PTRACE_SEIZE, workload->pid, NULL,
				     (long)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)) == 0;
	return workload->is_hooked;
}

static int held_event(const struct workload *workload)
{
	return workload->held_status >> 16;
}

/* A command that job control has stopped is let go, and then stays stopped as any other would. */
void workload_step(struct workload *workload, bool unhook)
{
	const int at_system_call = SIGTRAP | 0x80;
	int number = WSTOPSIG(workload->held_status);
	long to_deliver = held_event(workload) || number == at_system_call ? 0 : number;

	if (!workload->is_held)
		return;
	workload->is_held = false;
	workload->is_hooked = !unhook && held_event(workload) != PTRACE_EVENT_STOP;
	ptrace(workload->is_hooked ? PTRACE_SYSCALL : PTRACE_DETACH, workload->pid, NULL,
	       to_deliver);
}

/* A signal that came before it would hold the command for ever, as we wait at the gate. */
static void step_to_exec(struct workload *workload)
{
	while (workload->is_hooked && !reap(workload, 0) &&
	       held_event(workload) != PTRACE_EVENT_EXEC)
		workload_step(workload, false);
}

struct hwt_error *workload_release(struct workload *workload)
{
	int cause = 0;
	if (send(workload->gate, "", 1, MSG_NOSIGNAL) < 0)
		cause = errno;
	step_to_exec(workload);
	if (!cause)
		recv(workload->gate, &cause, sizeof(cause), MSG_WAITALL);
	close_gate(workload);
	if (!cause)
		return NULL;
	reap(workload, 0);
	errno = cause;
	return error_os("cannot run %s", workload->name);
}

/* When the terminal hangs up, the SIGHUP comes from the shell, and not from the kernel. */
static bool is_from_terminal(const struct workload *workload, const struct signalfd_siginfo *signal)
{
	return signal->ssi_code == SI_KERNEL ||
	       (signal->ssi_signo == SIGHUP && workload->had_terminal && !has_terminal());
}

/* The terminal signals the whole process group, but sends SIGHUP only to the session's leader. */
static bool has_reached_command(const struct workload *workload, int number)
{
	return getpgid(workload->pid) == getpgrp() && (number != SIGHUP || getsid(0) != getpid());
}

/* Sees to it that the command gets the signal once. True if it is to stop the recording. */
static bool pass_on(struct workload *workload, const struct signalfd_siginfo *signal)
{
	int number = (int)signal->ssi_signo;
	bool from_terminal = is_from_terminal(workload, signal);

	if (!workload->running)
		return true;
	if (!from_terminal || !has_reached_command(workload, number))
		kill(workload->pid, number);
	if (!from_terminal)
		return true;
	/* A script's background job ignores Ctrl-C, which is meant for another. */
	if (number != SIGINT || is_ignored(SIGINT))
		return false;

	bool is_second = workload->has_had_ctrl_c;
	workload->has_had_ctrl_c = true;
	return is_second;
}

unsigned workload_events(struct workload *workload)
{
	unsigned events = 0;
	struct signalfd_siginfo signal;
	while (read(workload->fd, &signal, sizeof(signal)) == sizeof(signal)) {
		switch (signal.ssi_signo) {
		case SIGCHLD:
			events |= reap(workload, WNOHANG) ? WORKLOAD_EXITED : 0;
			break;
		case SIGUSR2:
			events |= WORKLOAD_SNAPSHOT;
			break;
		case SIGINT:
		case SIGQUIT:
		case SIGTERM:
		case SIGHUP:
			if (pass_on(workload, &signal)) {
				workload->interrupted = true;
				events |= WORKLOAD_INTERRUPTED;
			}
			break;
		default:
			break;
		}
	}
	return events;
}

static void await_exit(struct workload *workload, int timeout_ms)
{
	struct pollfd signals = {.fd = workload->fd, .events = POLLIN};
	unsigned events = 0;

	workload_step(workload, true);
	while (workload->running && !(events & WORKLOAD_INTERRUPTED) &&
	       poll(&signals, 1, timeout_ms) > 0) {
		events = workload_events(workload);
		workload_step(workload, true);
	}
}

void workload_await(struct workload *workload)
{
	await_exit(workload, -1);
}

/*
 * Ends a command that still runs with SIGTERM, and waits for it. One that has been interrupted
 * first gets a second to end by itself. A further interruption ends the wait.
 */
static void workload_end(struct workload *workload)
{
	if (workload->gate >= 0) {
		/* It has never run. */
		close_gate(workload);
		if (workload->running)
			kill(workload->pid, SIGKILL);
		reap(workload, 0);
	}
	/* With the recording over, one Ctrl-C is enough to end the wait. */
	workload->has_had_ctrl_c = true;
	await_exit(workload, workload->interrupted ? GRACE_MS : 0);
	if (workload->running) {
		kill(workload->pid, SIGTERM);
		kill(workload->pid, SIGCONT);
	}
	await_exit(workload, -1);
	workload->running = false;
}

void workload_close(struct workload *workload)
{
	workload_end(workload);
	if (workload->fd >= 0) {
		/* What is pending would strike as soon as it is unblocked. */
		workload_events(workload);
		close(workload->fd);
	}
	workload->fd = -1;
	restore_signals(workload);
}
