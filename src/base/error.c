#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct hwt_error no_memory = {HWT_ERROR_NO_MEMORY, "out of memory", NULL};

struct hwt_error *error_no_memory(void)
{
	return (struct hwt_error *)&no_memory;
}

__attribute__((format(printf, 3, 0))) static struct hwt_error *
compose(enum hwt_error_code code, const char *cause, const char *format, va_list arguments)
{
	char *head;
	if (vasprintf(&head, format, arguments) < 0)
		return error_no_memory();

	size_t size = strlen(head) + (cause ? strlen(": ") + strlen(cause) : 0) + 1;
	struct hwt_error *error = malloc(sizeof(*error) + size);
	if (error) {
		char *message = (char *)(error + 1);
		snprintf(message, size, "%s%s%s", head, cause ? ": " : "", cause ? cause : "");
		*error = (struct hwt_error){code, message, NULL};
	}
	free(head);
	return error ? error : error_no_memory();
}

struct hwt_error *error_new(enum hwt_error_code code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct hwt_error *error = compose(code, NULL, format, arguments);
	va_end(arguments);
	return error;
}

struct hwt_error *error_os(const char *format, ...)
{
	char buffer[128];
	const char *cause = strerror_r(errno, buffer, sizeof(buffer));

	va_list arguments;
	va_start(arguments, format);
	struct hwt_error *error = compose(HWT_ERROR_OS, cause, format, arguments);
	va_end(arguments);
	return error;
}

struct hwt_error *error_wrap(struct hwt_error *cause, const char *format, ...)
{
	if (!cause)
		return NULL;

	va_list arguments;
	va_start(arguments, format);
	struct hwt_error *error = compose(cause->code, cause->message, format, arguments);
	va_end(arguments);
	if (cause->for_library && error != &no_memory) {
		va_start(arguments, format);
		error->for_library =
			compose(cause->code, cause->for_library->message, format, arguments);
		va_end(arguments);
	}
	error_free(cause);
	return error;
}

struct hwt_error *error_reword(struct hwt_error *error, const char *format, ...)
{
	if (error == &no_memory)
		return error;

	va_list arguments;
	va_start(arguments, format);
	error->for_library = compose(error->code, NULL, format, arguments);
	va_end(arguments);
	return error;
}

struct hwt_error *error_for_library(struct hwt_error *error)
{
	struct hwt_error *reworded = error ? error->for_library : NULL;

	if (!reworded)
		return error;
	free(error);
	return reworded;
}

void error_free(struct hwt_error *error)
{
	error = error_for_library(error);
	if (error != &no_memory)
		free(error);
}
