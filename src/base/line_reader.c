#include "base/line_reader.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"

enum {
	READ_SIZE = 64 << 10
};

static void stop(struct line_reader *reader, struct hwt_error *flaw)
{
	reader->next = reader->end;
	reader->is_drained = true;
	/* The loss of all the rest matters more than that of a line. */
	error_free(reader->flaw);
	reader->flaw = flaw;
}

static void refill(struct line_reader *reader)
{
	size_t kept = reader->end - reader->next;
	reader->next = memmove(reader->buffer, reader->next, kept);

	ssize_t size = TEMP_FAILURE_RETRY(read(reader->fd, reader->buffer + kept, READ_SIZE));
	reader->end = reader->buffer + kept + MAX(size, 0);
	*reader->end = 0;
	reader->is_drained = !size;
	if (size < 0)
		stop(reader, error_os("cannot read %s", reader->path));
}

static void start(struct line_reader *reader)
{
	reader->next = reader->end = reader->buffer = malloc(LIMIT_LINE_SIZE + READ_SIZE + 2);
	if (reader->buffer)
		refill(reader);
	else
		reader->flaw = error_no_memory();
}

void line_reader_open(struct line_reader *reader, const char *path)
{
	*reader = (struct line_reader){.path = path, .is_drained = true};
	reader->flaw = file_open(path, &reader->fd);
	if (!reader->flaw)
		start(reader);
}

void line_reader_open_any(struct line_reader *reader, const char *path)
{
	bool is_standard = !strcmp(path, "-");

	*reader = (struct line_reader){.path = is_standard ? "standard input" : path,
				       .is_drained = true};
	reader->fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
				 : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (reader->fd < 0)
		reader->flaw = error_os("cannot open %s", reader->path);
	else
		start(reader);
}

/* NULL at the end of the file, or of what can be read of it. */
static char *find_line_end(struct line_reader *reader)
{
	while (reader->next < reader->end || !reader->is_drained) {
		char *end = reader->next + strcspn(reader->next, "\r\n");

		if (end - reader->next > LIMIT_LINE_SIZE)
			stop(reader,
			     error_new(HWT_ERROR_UNSUPPORTED,
				       "%s:%zu: the line is longer than the limit of %d bytes",
				       reader->path, reader->number + 1, LIMIT_LINE_SIZE));
		else if (end < reader->end && !*end)
			stop(reader,
			     error_new(HWT_ERROR_FORMAT,
				       "%s:%zu: is binary or UTF-16; save it as ASCII or UTF-8",
				       reader->path, reader->number + 1));
		/* Only the byte after a CR tells whether it is all of the line's end. */
		else if (end + (*end == '\r') < reader->end || reader->is_drained)
			return end;
		else
			refill(reader);
	}
	return NULL;
}

char *line_reader_next(struct line_reader *reader)
{
	for (char *end; (end = find_line_end(reader));) {
		char *line = reader->next;

		reader->next = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
		reader->number++;
		cut_at_blanks(line, end);
		/* A file that was joined from several has a byte order mark for each. */
		if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
			line += strlen(BYTE_ORDER_MARK);
		line = skip_blanks(line);
		if (*line)
			return line;
	}
	return NULL;
}

void line_reader_reject(struct line_reader *reader, const char *form)
{
	if (!reader->flaw)
		reader->flaw = error_new(HWT_ERROR_FORMAT, "%s:%zu: expected %s", reader->path,
					 reader->number, form);
}

struct hwt_error *line_reader_close(struct line_reader *reader)
{
	if (reader->fd >= 0)
		close(reader->fd);
	free(reader->buffer);
	return reader->flaw;
}

struct hwt_error *line_reader_finish(struct line_reader *reader, struct hwt_error *error)
{
	struct hwt_error *flaw = line_reader_close(reader);
	if (!error)
		return flaw;
	error_free(flaw);
	return error;
}

bool line_take_hex(char **line, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(*line, &end, 16);
	if (errno || !isxdigit((unsigned char)**line) || !is_blank(*end))
		return false;
	*line = skip_blanks(end);
	return true;
}
