/*
 * A bar with the time left, on standard error, for a decode that takes long. After progress_start()
 * the session redraws it as it goes. Call progress_clear() when the decode ends.
 */
#pragma once

#include "decode/session.h"

/* A zeroed one shows nothing. */
struct progress_bar {
	/* In seconds: when this pass began, and when the bar is next drawn. */
	double began, due;
	double share;
	bool is_started;
};

/* Has the session drive the bar, if standard error is a terminal. */
void progress_start(struct progress_bar *bar, struct session *session);

/* Wipes the bar. Whatever is printed to standard error does so too. */
void progress_clear(const struct progress_bar *bar);

/* The same for a signal handler, which cannot know whether a bar is drawn. */
void progress_wipe(void);
