/*
 * Errors as objects. A function that can fail returns NULL on success, and otherwise an error that
 * the caller passes on or frees. A message is one line that names the place, the cause and, where
 * there is one, the cure.
 */
#pragma once

#include "base/compiler.h"

enum hwt_error_code {
	HWT_ERROR_NO_MEMORY,
	/* A system call failed. */
	HWT_ERROR_OS,
	/* The input is not what it should be. */
	HWT_ERROR_FORMAT,
	/* The input is sound, but of a kind that we do not handle. */
	HWT_ERROR_UNSUPPORTED,
	/* The caller asked for something malformed or contradictory. */
	HWT_ERROR_USAGE,
	/* The work is done, but the caller wanted a trace without gaps. */
	HWT_ERROR_GAPS,
};

struct hwt_error {
	enum hwt_error_code code;
	const char *message;
};

__attribute__((returns_nonnull)) struct hwt_error *error_no_memory(void);

__attribute__((returns_nonnull))
PRINTF_LIKE(2) struct hwt_error *error_new(enum hwt_error_code code, const char *format, ...);

/* The formatted text, a colon, and what errno means. */
__attribute__((returns_nonnull)) PRINTF_LIKE(1) struct hwt_error *error_os(const char *format, ...);

/* Consumes `cause`, and puts the formatted text and a colon before its message. NULL stays NULL. */
PRINTF_LIKE(2) struct hwt_error *error_wrap(struct hwt_error *cause, const char *format, ...);

void error_free(struct hwt_error *error);
