#include "archive/tar_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <zstd.h>

#include "archive/format.h"

static const uint8_t zeros[2 * TAR_BLOCK];

void tar_writer_fail(struct tar_writer *writer, struct hwt_error *error)
{
	if (writer->error)
		error_free(error);
	else
		writer->error = error;
}

void tar_writer_open(struct tar_writer *writer, const char *path)
{
	*writer = (struct tar_writer){.compressor = ZSTD_createCCtx()};
	/* As private as the recording, which can hold the kernel's addresses. */
	writer->error = output_file_open(&writer->file, path, OUTPUT_PRIVATE);
	if (writer->compressor)
		ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
	else
		tar_writer_fail(writer, error_no_memory());
}

static void compress(struct tar_writer *writer, const void *data, size_t size,
		     ZSTD_EndDirective directive)
{
	ZSTD_inBuffer in = {data, size, 0};
	for (bool done = false; !done && !writer->error;) {
		uint8_t buffer[64 * 1024];
		ZSTD_outBuffer out = {buffer, sizeof(buffer), 0};
		size_t left = ZSTD_compressStream2(writer->compressor, &out, &in, directive);
		writer->error = ZSTD_isError(left)
					? error_new(HWT_ERROR_OS, "cannot compress: %s",
						    ZSTD_getErrorName(left))
					: output_file_write(&writer->file, buffer, out.pos);
		done = directive == ZSTD_e_end ? !left : in.pos == in.size;
	}
}

/* Octal ends at 8 GiB. Beyond that, the top bit marks a big-endian number. */
static void set_size(struct tar_header *header, uint64_t size)
{
	if (size < UINT64_C(1) << 33) {
		snprintf(header->size, sizeof(header->size), "%011" PRIo64, size);
		return;
	}
	header->size[0] = (char)0x80;
	for (size_t i = 0; i < sizeof(size); i++)
		header->size[sizeof(header->size) - 1 - i] = (char)(size >> (8 * i));
}

static void put_member(struct tar_writer *writer, char type, const char *name,
		       struct bytes contents)
{
	struct tar_header header = {.mode = "0000600",
				    .uid = "0000000",
				    .gid = "0000000",
				    .time = "00000000000",
				    .type = type,
				    .magic = "ustar  "};
	memcpy(header.name, name, strnlen(name, sizeof(header.name)));
	set_size(&header, contents.size);
	snprintf(header.checksum, sizeof(header.checksum), "%06o", tar_checksum(&header) & 0777777);

	compress(writer, &header, sizeof(header), ZSTD_e_continue);
	compress(writer, contents.data, contents.size, ZSTD_e_continue);
	compress(writer, zeros, tar_padding(contents.size), ZSTD_e_continue);
}

void tar_writer_add(struct tar_writer *writer, const char *name, struct bytes contents)
{
	struct bytes whole_name = {(const uint8_t *)name, strlen(name) + 1};
	if (whole_name.size > sizeof((struct tar_header){0}.name))
		put_member(writer, TAR_LONG_NAME, "././@LongLink", whole_name);
	put_member(writer, TAR_FILE, name, contents);
}

struct hwt_error *tar_writer_close(struct tar_writer *writer)
{
	compress(writer, zeros, sizeof(zeros), ZSTD_e_end);
	struct hwt_error *error = writer->error ? writer->error : output_file_commit(&writer->file);
	output_file_close(&writer->file);
	ZSTD_freeCCtx(writer->compressor);
	return error;
}
