#include "output/archive/tar_writer.h"

#include <zstd.h>

void tar_writer_fail(struct tar_writer *writer, struct hwt_error *error)
{
	if (writer->error)
		error_free(error);
	else
		writer->error = error;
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

static la_ssize_t take_bytes(struct archive *tar, void *context, const void *data, size_t size)
{
	struct tar_writer *writer = context;

	(void)tar;
	compress(writer, data, size, ZSTD_e_continue);
	return writer->error ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static void check(struct tar_writer *writer, la_ssize_t status)
{
	if (status < 0)
		tar_writer_fail(writer, error_new(HWT_ERROR_OS, "cannot write the archive: %s",
						  libarchive_cause(&writer->library, writer->tar)));
}

void tar_writer_open(struct tar_writer *writer, const char *path)
{
	const struct libarchive *library = &writer->library;

	*writer = (struct tar_writer){.compressor = ZSTD_createCCtx()};
	/* As private as the recording, which can hold the kernel's addresses. */
	writer->error = output_file_open(&writer->file, path, OUTPUT_PRIVATE);
	if (writer->error || (writer->error = libarchive_load(&writer->library)))
		return;
	writer->tar = library->write_new();
	if (!writer->tar || !writer->compressor) {
		writer->error = error_no_memory();
		return;
	}
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
	check(writer, library->write_set_format_gnutar(writer->tar));
	check(writer, library->write_set_bytes_per_block(writer->tar, 0));
	check(writer, library->write_open(writer->tar, writer, NULL, take_bytes, NULL));
}

void tar_writer_add(struct tar_writer *writer, const char *name, struct bytes contents)
{
	const struct libarchive *library = &writer->library;
	struct archive_entry *entry = writer->error ? NULL : library->entry_new();
	if (!entry) {
		tar_writer_fail(writer, error_no_memory());
		return;
	}

	library->entry_copy_pathname(entry, name);
	library->entry_set_mode(entry, AE_IFREG | 0600);
	library->entry_set_size(entry, (la_int64_t)contents.size);
	check(writer, library->write_header(writer->tar, entry));
	library->entry_free(entry);

	/* One call takes at most 2 GiB. */
	for (struct reader rest = reader_of(contents); rest.left && !writer->error;) {
		la_ssize_t taken = library->write_data(writer->tar, rest.next, rest.left);
		check(writer, taken ? taken : ARCHIVE_FATAL);
		read_bytes(&rest, MAX(taken, 0));
	}
}

struct hwt_error *tar_writer_close(struct tar_writer *writer)
{
	if (writer->tar) {
		check(writer, writer->library.write_close(writer->tar));
		writer->library.free(writer->tar);
	}
	compress(writer, NULL, 0, ZSTD_e_end);
	struct hwt_error *error = writer->error ? writer->error : output_file_commit(&writer->file);
	output_file_close(&writer->file);
	ZSTD_freeCCtx(writer->compressor);
	return error;
}
