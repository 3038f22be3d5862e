#include "archive/tar_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "archive/format.h"

static struct hwt_error *damaged(const char *cause)
{
	return error_new(HWT_ERROR_FORMAT, "the archive is damaged: %s", cause);
}

struct hwt_error *tar_reader_open(struct tar_reader *reader, const char *path)
{
	*reader = (struct tar_reader){.decompressor = ZSTD_createDCtx()};
	reader->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (reader->fd < 0)
		return error_os("cannot open it");
	return reader->decompressor ? NULL : error_no_memory();
}

static struct hwt_error *decompress_some(struct tar_reader *reader, ZSTD_outBuffer *out)
{
	if (reader->in.pos == reader->in.size) {
		ssize_t size = read(reader->fd, reader->buffer, sizeof(reader->buffer));
		if (size < 0)
			return error_os("cannot read it");
		reader->in = (ZSTD_inBuffer){reader->buffer, size, 0};
	}

	size_t before = out->pos;
	size_t result = ZSTD_decompressStream(reader->decompressor, out, &reader->in);
	if (ZSTD_isError(result))
		return damaged(ZSTD_getErrorName(result));
	if (!reader->in.size && out->pos == before)
		return error_new(HWT_ERROR_FORMAT, "the archive is cut short");
	reader->within_frame = result != 0;
	return NULL;
}

struct hwt_error *tar_reader_read(struct tar_reader *reader, void *data, size_t size)
{
	ZSTD_outBuffer out = {data, size, 0};
	struct hwt_error *error = NULL;
	while (!error && out.pos < size)
		error = decompress_some(reader, &out);
	return error;
}

struct hwt_error *tar_reader_text(struct tar_reader *reader, uint64_t size, char *text,
				  size_t capacity)
{
	if (size >= capacity)
		return damaged("a name or the manifest is too long");

	uint8_t padding[TAR_BLOCK];
	text[size] = 0;
	struct hwt_error *error = tar_reader_read(reader, text, size);
	return error ? error : tar_reader_read(reader, padding, tar_padding(size));
}

/* The checksum of all contents comes last. */
static struct hwt_error *finish_frame(struct tar_reader *reader)
{
	struct hwt_error *error = NULL;
	while (!error && reader->within_frame) {
		uint8_t rest[16 * TAR_BLOCK];
		error = decompress_some(reader, &(ZSTD_outBuffer){rest, sizeof(rest), 0});
	}
	return error;
}

/* Octal, or big-endian behind a set top bit. One that overflows is the largest. */
static uint64_t parse_number(const char *field, size_t size)
{
	uint64_t value = 0;
	if (*field & 0x80) {
		for (size_t i = 1; i < size; i++)
			value = value >> 56 ? UINT64_MAX : value << 8 | (uint8_t)field[i];
		return value;
	}
	for (size_t i = 0; i < size && field[i] >= '0' && field[i] <= '7'; i++)
		value = value * 8 + (field[i] - '0');
	return value;
}

static struct hwt_error *read_header(struct tar_reader *reader, struct tar_member *member)
{
	static const struct tar_header end;
	struct tar_header header;
	*member = (struct tar_member){0};
	struct hwt_error *error = tar_reader_read(reader, &header, sizeof(header));
	if (error)
		return error;
	if (!memcmp(&header, &end, sizeof(end)))
		return finish_frame(reader);
	if (!*header.name ||
	    parse_number(header.checksum, sizeof(header.checksum)) != tar_checksum(&header))
		return error_new(HWT_ERROR_FORMAT,
				 "is damaged, or no archive of hwtrace: a tar header is malformed");

	bool has_prefix = *header.prefix && !memcmp(header.magic, "ustar", sizeof("ustar"));
	snprintf(member->name, sizeof(member->name), "%.*s%s%.*s",
		 has_prefix ? (int)sizeof(header.prefix) : 0, header.prefix, has_prefix ? "/" : "",
		 (int)sizeof(header.name), header.name);
	member->type = header.type;
	member->size = parse_number(header.size, sizeof(header.size));
	return NULL;
}

struct hwt_error *tar_reader_next(struct tar_reader *reader, struct tar_member *member)
{
	struct hwt_error *error = read_header(reader, member);
	if (error || member->type != TAR_LONG_NAME)
		return error;

	char name[sizeof(member->name)] = "";
	error = tar_reader_text(reader, member->size, name, sizeof(name));
	if (!error)
		error = read_header(reader, member);
	if (!error && (!*name || !*member->name))
		return damaged("a long name is empty or belongs to nothing");
	memcpy(member->name, name, sizeof(name));
	return error;
}

void tar_reader_close(struct tar_reader *reader)
{
	if (reader->fd >= 0)
		close(reader->fd);
	ZSTD_freeDCtx(reader->decompressor);
}
