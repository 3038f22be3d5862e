/*
 * Names from a recording can hold escape sequences, and any text or message can hold a name. So
 * main() calls terminal_guard(), which replaces `stdout` and `stderr` with streams that let only
 * printable text through. Commands then print as usual.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Guards all messages, and the standard output if it is a terminal. */
MUST_CHECK struct hwt_error *terminal_guard(void);

/* Guards the standard output wherever it leads. It is for text that only people read. */
MUST_CHECK struct hwt_error *terminal_guard_output(void);

/* Prints "hwtrace: ", `kind` and the message as one line, whatever names it holds. */
void terminal_say(const char *kind, const char *message);

/* The stream behind `stderr`, for control sequences of our own. */
FILE *terminal_unguarded_stderr(void);
