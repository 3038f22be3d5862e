#include "progress.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "terminal.h"

#define WIPE "\r\033[K"
#define FIRST_DELAY 0.5
#define INTERVAL 0.1

enum {
	MOST_CELLS = 40,
	/* For all but the cells, and for the terminal's echo of Ctrl-C. */
	OTHER_COLUMNS = 36,
	USUAL_COLUMNS = 80,
};

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Not from the background, nor while a program such as a pager has taken the screen. */
static bool may_draw(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	struct termios modes;

	return (foreground < 0 || foreground == getpgrp()) &&
	       tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_lflag & ICANON);
}

static int columns(void)
{
	struct winsize size;
	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
									   : USUAL_COLUMNS;
}

void progress_wipe(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	if (isatty(STDERR_FILENO) && (foreground < 0 || foreground == getpgrp())) {
		ssize_t written = write(STDERR_FILENO, WIPE, sizeof(WIPE) - 1);
		(void)written;
	}
}

static void wipe_and_die(int number)
{
	progress_wipe();
	raise(number);
}

static void wipe_at_signals(void)
{
	static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
	const struct sigaction wipe = {.sa_handler = wipe_and_die, .sa_flags = SA_RESETHAND};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct sigaction action;
		if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
			sigaction(numbers[i], &wipe, NULL);
	}
}

static void print_time_left(double seconds, FILE *out)
{
	unsigned left = (unsigned)MIN(seconds + 1, 100 * 3600 - 1);

	if (left >= 3600)
		fprintf(out, ", %u:%02u:%02u left", left / 3600, left / 60 % 60, left % 60);
	else
		fprintf(out, ", %u:%02u left", left / 60, left % 60);
}

/* The sequence that wipes it waits in the stream's buffer, ahead of whatever is printed next. */
static void draw(double share, double elapsed)
{
	int cells = MIN(columns() - OTHER_COLUMNS, MOST_CELLS);
	if (cells < 1)
		return;

	FILE *out = terminal_unguarded_stderr();
	wipe_at_signals();
	fputs("decoding [", out);
	for (int i = 0; i < cells; i++)
		fputc(i < (int)(share * cells) ? '#' : '-', out);
	fprintf(out, "] %2d%%", (int)(share * 100));
	if (share > 0)
		print_time_left(elapsed * (1 - share) / share, out);
	fflush(out);
	fputs(WIPE, out);
}

static void update(void *context, double share)
{
	struct progress_bar *bar = context;
	double now = seconds_now();

	if (share < bar->share)
		bar->began = now;
	bar->share = share;
	if (share >= 1) {
		progress_clear(bar);
	} else if (now >= bar->due) {
		bar->due = now + INTERVAL;
		if (may_draw())
			draw(share, now - bar->began);
	}
}

void progress_start(struct progress_bar *bar, struct session *session)
{
	static char buffer[BUFSIZ];
	const char *terminal = getenv("TERM");

	if (!isatty(STDERR_FILENO) || (terminal && !strcmp(terminal, "dumb")) ||
	    setvbuf(terminal_unguarded_stderr(), buffer, _IOLBF, sizeof(buffer)) != 0)
		return;
	double now = seconds_now();
	*bar = (struct progress_bar){.began = now, .due = now + FIRST_DELAY, .is_started = true};
	session->meter.report = update;
	session->meter.context = bar;
}

void progress_clear(const struct progress_bar *bar)
{
	if (bar->is_started)
		fflush(terminal_unguarded_stderr());
}
