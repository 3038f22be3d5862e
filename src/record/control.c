#include "record/control.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* We open it for writing too, so that it does not reach its end when a writer closes it. */
static struct hwt_error *open_fifo(const char *path, int *fd)
{
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISFIFO(status.st_mode))
		return error_new(HWT_ERROR_USAGE, "%s is not a FIFO; make one with mkfifo", path);
	*fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return *fd < 0 ? error_os("%s", path) : NULL;
}

static struct hwt_error *adopt_fd(const char *text, int *fd)
{
	char *end;
	long number = strtol(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || number > INT_MAX)
		return error_new(HWT_ERROR_USAGE, "'%s' is not a file descriptor", text);
	if (fcntl((int)number, F_GETFD) < 0)
		return error_os("descriptor %ld", number);
	if (number > STDERR_FILENO)
		fcntl((int)number, F_SETFD, FD_CLOEXEC);
	*fd = (int)number;
	return NULL;
}

static struct hwt_error *open_ends(struct control *control, char *names)
{
	struct hwt_error *(*open_end)(const char *, int *) =
		control->owns_fds ? open_fifo : adopt_fd;
	const char *first = strsep(&names, ",");
	struct hwt_error *error = open_end(first, &control->fd);
	if (!error && names && *names)
		error = open_end(names, &control->ack_fd);
	return error;
}

struct hwt_error *control_open(struct control *control, const char *option)
{
	*control = (struct control){.fd = -1, .ack_fd = -1};
	if (!option)
		return NULL;
	control->owns_fds = strncmp(option, "fifo:", strlen("fifo:")) == 0;
	if (!control->owns_fds && strncmp(option, "fd:", strlen("fd:")) != 0)
		return error_new(HWT_ERROR_USAGE,
				 "--control takes fifo:CONTROL[,ACK] or fd:CONTROL[,ACK], not '%s'",
				 option);

	char *names = strdup(strchr(option, ':') + 1);
	if (!names)
		return error_no_memory();
	struct hwt_error *error = open_ends(control, names);
	free(names);
	return error_wrap(error, "--control");
}

/* "enable" and "disable" may name an event, and the trace is the only one that there is. */
static enum control_command take_line(struct control *control)
{
	static const char *const words[] = {
		[CONTROL_ENABLE] = "enable",	 [CONTROL_DISABLE] = "disable",
		[CONTROL_SNAPSHOT] = "snapshot", [CONTROL_STOP] = "stop",
		[CONTROL_PING] = "ping",
	};
	control->line[control->length] = 0;
	control->length = 0;
	control->line[strcspn(control->line, " \r")] = 0;
	for (size_t i = CONTROL_ENABLE; i < ARRAY_SIZE(words); i++)
		if (strcmp(control->line, words[i]) == 0)
			return i;
	return CONTROL_NONE;
}

/* An inherited descriptor may block, and its flags are not ours to change. */
static bool read_byte(struct control *control, char *byte)
{
	if (poll(&(struct pollfd){.fd = control->fd, .events = POLLIN}, 1, 0) <= 0)
		return false;
	ssize_t size = read(control->fd, byte, 1);
	if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
		if (control->owns_fds)
			close(control->fd);
		control->fd = -1;
	}
	return size == 1;
}

enum control_command control_next(struct control *control)
{
	/* Endless noise must not starve the recording. */
	char byte;
	for (size_t budget = PIPE_BUF; budget; budget--) {
		/* As in perf, the last command needs no newline. */
		if (!read_byte(control, &byte))
			return take_line(control);
		if (byte == '\n' || !byte) {
			enum control_command command = take_line(control);
			if (command)
				return command;
		} else if (control->length < sizeof(control->line) - 1) {
			control->line[control->length++] = byte;
		}
	}
	return CONTROL_NONE;
}

void control_acknowledge(const struct control *control)
{
	/* perf sends the NUL too, and its users count on that. */
	static const char ack[] = "ack\n";
	while (control->ack_fd >= 0 && write(control->ack_fd, ack, sizeof(ack)) < 0 &&
	       errno == EINTR)
		continue;
}

void control_close(struct control *control)
{
	if (control->owns_fds && control->fd >= 0)
		close(control->fd);
	if (control->owns_fds && control->ack_fd >= 0)
		close(control->ack_fd);
	*control = (struct control){.fd = -1, .ack_fd = -1};
}
