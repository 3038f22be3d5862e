#include "terminal.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "output/plain_text.h"

struct guard {
	FILE *behind;
	/* Between two writes, it holds the start of a character that they split. */
	char text[BUFSIZ];
	size_t size;
};

/* They belong to the process, as the streams do. */
static struct guard output_guard, message_guard;

static ssize_t pass_on(void *cookie, const char *data, size_t size)
{
	struct guard *guard = cookie;

	for (size_t done = 0; done < size;) {
		size_t part = MIN(size - done, sizeof(guard->text) - guard->size);
		memcpy(guard->text + guard->size, data + done, part);
		done += part;

		size_t filled = guard->size + part;
		guard->size = unfinished_size(guard->text, filled);
		size_t ready = filled - guard->size;
		make_printable(guard->text, ready);
		bool is_written = fwrite(guard->text, 1, ready, guard->behind) == ready;
		memmove(guard->text, guard->text + ready, guard->size);
		if (!is_written)
			return 0;
	}
	return fflush(guard->behind) ? 0 : (ssize_t)size;
}

static struct hwt_error *interpose(struct guard *guard, FILE **stream, int buffering)
{
	if (guard->behind)
		return NULL;

	FILE *guarded = fopencookie(guard, "w", (cookie_io_functions_t){.write = pass_on});
	if (!guarded)
		return error_no_memory();
	setvbuf(guarded, NULL, buffering, 0);
	guard->behind = *stream;
	*stream = guarded;
	return NULL;
}

struct hwt_error *terminal_guard_output(void)
{
	return interpose(&output_guard, &stdout, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
}

struct hwt_error *terminal_guard(void)
{
	struct hwt_error *error = interpose(&message_guard, &stderr, _IONBF);
	return error || !isatty(STDOUT_FILENO) ? error : terminal_guard_output();
}

void terminal_say(const char *kind, const char *message)
{
	struct text plain = {0};

	plain_text_append(&plain, message);
	text_append(&plain, "", 1);
	fprintf(stderr, "hwtrace: %s%s\n", kind, plain.failed ? message : plain.data);
	text_free(&plain);
}

FILE *terminal_unguarded_stderr(void)
{
	return message_guard.behind ? message_guard.behind : stderr;
}
