#include "input/inflate.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/file.h"
#include "base/libarchive.h"
#include "base/limits.h"
#include "input/spool.h"

enum {
	BLOCK_SIZE = 128 << 10,
	/* After so many, the pages of the input go back to the page cache. */
	RESIDENT_BLOCKS = 128,
};

enum compression {
	NOT_COMPRESSED,
	GZIP,
	XZ,
	ZSTD,
	BZIP2,
};

struct inflater {
	struct bytes packed;
	enum compression compression;
	/* What is still to be read, unless libarchive reads it. */
	struct reader rest;
	/* libarchive does not check gzip's checksum, and so would pass damaged bytes for sound. */
	z_stream gzip;
	bool is_between_members;
	struct libarchive library;
	struct archive *archive;
	/* It may expand to so many MiB, and beyond that by such a ratio. */
	int free_mib, ratio;
	bool allows_trailer;
	uint64_t total;
	bool has_peeked;
	size_t size;
	uint8_t block[BLOCK_SIZE];
};

static enum compression compression_of(struct bytes contents)
{
	uint32_t magic = contents.size < sizeof(magic) ? 0 : load_le(contents.data, sizeof(magic));

	/* pzstd begins with a skippable frame. */
	if (magic == ZSTD_MAGICNUMBER ||
	    (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
		return ZSTD;
	/* A raw trace can begin with anything, so gzip's reserved flags count too. */
	if ((magic & 0xe0ffffff) == 0x088b1f)
		return GZIP;
	if (has_at(contents, 0, "BZh") &&
	    (has_at(contents, 4, "1AY&SY") || has_at(contents, 4, "\x17rE8P\x90")))
		return BZIP2;
	return has_at(contents, 0, "\3757zXZ") ? XZ : NOT_COMPRESSED;
}

bool is_compressed(struct bytes contents)
{
	return compression_of(contents) != NOT_COMPRESSED;
}

static struct hwt_error *cut_short(void)
{
	return error_new(HWT_ERROR_FORMAT, "cannot be inflated: it is cut short");
}

static struct hwt_error *damaged(const char *cause)
{
	if (strcasestr(cause, "truncated") || strstr(cause, "No progress"))
		return cut_short();
	if (strstr(cause, "too much memory"))
		return error_new(HWT_ERROR_UNSUPPORTED, "cannot be inflated: %s", cause);
	return error_new(HWT_ERROR_FORMAT, "cannot be inflated: it is damaged (%s)", cause);
}

static struct hwt_error *open_with_libarchive(struct inflater *inflater)
{
	struct libarchive *library = &inflater->library;
	struct hwt_error *error = libarchive_load(library);
	if (error)
		return error;
	struct archive *archive = inflater->archive = library->read_new();
	if (!archive)
		return error_no_memory();

	/* A warning says that it was built without the format, and would run a program for it. */
	int status = inflater->compression == XZ     ? library->read_support_filter_xz(archive)
		     : inflater->compression == ZSTD ? library->read_support_filter_zstd(archive)
						     : library->read_support_filter_bzip2(archive);
	if (status != ARCHIVE_OK)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "cannot be inflated: this build of libarchive lacks its format");

	struct archive_entry *entry;
	library->read_support_format_raw(archive);
	library->read_support_format_empty(archive);
	status = library->read_open_memory(archive, inflater->packed.data, inflater->packed.size);
	if (status == ARCHIVE_OK)
		status = library->read_next_header(archive, &entry);
	if (status == ARCHIVE_EOF)
		return error_new(HWT_ERROR_FORMAT, "the file is empty once it is inflated");
	if (status != ARCHIVE_OK)
		return damaged(libarchive_cause(library, archive));
	/* It takes a header that it does not accept for plain data, which then has no filter. */
	return library->filter_count(archive) > 1 ? NULL : damaged("its header is malformed");
}

struct hwt_error *inflater_open(struct bytes packed, struct inflater **result)
{
	const int with_gzip_header = 16;
	struct inflater *inflater = *result = calloc(1, sizeof(*inflater));
	if (!inflater)
		return error_no_memory();

	inflater->packed = packed;
	inflater->rest = reader_of(packed);
	inflater->compression = compression_of(packed);
	inflater->free_mib = LIMIT_ARCHIVE_MIB;
	inflater->ratio = LIMIT_ARCHIVE_RATIO;
	if (inflater->compression == GZIP)
		return inflateInit2(&inflater->gzip, MAX_WBITS + with_gzip_header) == Z_OK
			       ? NULL
			       : error_no_memory();
	return inflater->compression == NOT_COMPRESSED ? NULL : open_with_libarchive(inflater);
}

static bool has_further_member(const struct inflater *inflater)
{
	struct bytes rest = {inflater->rest.next, inflater->rest.left};
	return inflater->allows_trailer
		       ? rest.size > sizeof(uint32_t) && compression_of(rest) == GZIP
		       : rest.size > 0;
}

static struct hwt_error *fill_with_zlib(struct inflater *inflater)
{
	z_stream *stream = &inflater->gzip;
	struct reader *rest = &inflater->rest;

	stream->next_out = inflater->block;
	stream->avail_out = BLOCK_SIZE;
	while (stream->avail_out) {
		/* As gzip has it, zeros can follow a member. */
		while (inflater->is_between_members && rest->left && !*rest->next)
			read_u8(rest);
		if (inflater->is_between_members && !has_further_member(inflater))
			break;

		stream->next_in = rest->next;
		stream->avail_in = MIN(rest->left, UINT32_MAX);
		int status = inflate(stream, Z_NO_FLUSH);
		read_bytes(rest, stream->next_in - rest->next);
		inflater->is_between_members = status == Z_STREAM_END;
		if (status == Z_STREAM_END)
			inflateReset(stream);
		else if (status != Z_OK)
			return status == Z_BUF_ERROR
				       ? cut_short()
				       : damaged(stream->msg ? stream->msg : zError(status));
	}
	inflater->size = BLOCK_SIZE - stream->avail_out;
	return NULL;
}

static struct hwt_error *fill_with_libarchive(struct inflater *inflater)
{
	const struct libarchive *library = &inflater->library;
	la_ssize_t size = library->read_data(inflater->archive, inflater->block, BLOCK_SIZE);

	if (size < 0)
		return damaged(libarchive_cause(library, inflater->archive));
	/* It stops in silence at a stream of bzip2 whose header is damaged. */
	if (!size && !inflater->allows_trailer &&
	    (uint64_t)library->filter_bytes(inflater->archive, -1) < inflater->packed.size)
		return damaged("other bytes follow its end");
	inflater->size = size;
	return NULL;
}

static struct hwt_error *fill(struct inflater *inflater)
{
	if (inflater->compression == GZIP)
		return fill_with_zlib(inflater);
	if (inflater->compression != NOT_COMPRESSED)
		return fill_with_libarchive(inflater);

	inflater->size = MIN(inflater->rest.left, BLOCK_SIZE);
	memcpy(inflater->block, inflater->rest.next, inflater->size);
	read_bytes(&inflater->rest, inflater->size);
	return NULL;
}

struct hwt_error *inflater_next(struct inflater *inflater, struct bytes *block)
{
	if (!inflater->has_peeked) {
		struct hwt_error *error = fill(inflater);
		if (error)
			return error;
		inflater->total += inflater->size;
	}
	inflater->has_peeked = false;
	*block = (struct bytes){inflater->block, inflater->size};

	if (inflater->total / BLOCK_SIZE % RESIDENT_BLOCKS == RESIDENT_BLOCKS - 1)
		madvise((void *)inflater->packed.data, inflater->packed.size, MADV_DONTNEED);
	if (inflater->total >
	    limit_of_expansion(inflater->free_mib, inflater->ratio, inflater->packed.size))
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "expands past the limit of %d MiB and %d times its size",
				 inflater->free_mib, inflater->ratio);
	return NULL;
}

struct hwt_error *inflater_peek(struct inflater *inflater, struct bytes *block)
{
	struct hwt_error *error = inflater_next(inflater, block);
	inflater->has_peeked = !error;
	return error;
}

/* Closes `fd`. */
static struct hwt_error *map_through(struct inflater *inflater, int fd, const char *name,
				     struct bytes *contents)
{
	struct hwt_error *error = NULL;
	struct bytes block;

	while (!error && !(error = inflater_next(inflater, &block)) && block.size)
		error = spool_write(fd, block);
	if (!error)
		error = file_map_fd(fd, name, contents);
	close(fd);
	return error;
}

struct hwt_error *inflater_map(struct inflater *inflater, const char *name, struct bytes *contents)
{
	int spool;
	struct hwt_error *error = spool_create(&spool);
	return error ? error : map_through(inflater, spool, name, contents);
}

void inflater_close(struct inflater *inflater)
{
	if (inflater && inflater->compression == GZIP)
		inflateEnd(&inflater->gzip);
	if (inflater && inflater->archive)
		inflater->library.free(inflater->archive);
	free(inflater);
}

static size_t end_of_zstd(struct bytes packed)
{
	for (size_t end = 0;;) {
		size_t size = ZSTD_findFrameCompressedSize(packed.data + end, packed.size - end);
		if (ZSTD_isError(size))
			return end;
		end += size;
	}
}

/* A stream ends at a multiple of 4, in a checksum, the six bytes that it is of, and "YZ". */
static size_t end_of_xz(struct bytes packed)
{
	size_t end = packed.size & ~(size_t)3;

	while (end >= 12 &&
	       !(has_at(packed, end - 2, "YZ") &&
		 load_le(packed.data + end - 12, 4) == crc32(0, packed.data + end - 8, 6)))
		end -= 4;
	return end >= 12 ? end : 0;
}

/*
 * A signature can follow a compressed binary, or the size that the kernel's build appends, whose
 * four bytes can look like a magic number. libarchive would call both damage.
 */
static struct bytes without_trailer(struct bytes packed)
{
	enum compression compression = compression_of(packed);
	size_t end = compression == ZSTD ? end_of_zstd(packed)
		     : compression == XZ ? end_of_xz(packed)
					 : 0;
	return (struct bytes){packed.data, end ? end : packed.size};
}

/* Into memory, so that finding code needs no TMPDIR. */
static struct hwt_error *inflate_binary(struct inflater *inflater, const char *path,
					struct bytes *contents)
{
	int fd = memfd_create("inflated", MFD_CLOEXEC);

	inflater->free_mib = LIMIT_BINARY_MIB;
	inflater->ratio = LIMIT_BINARY_RATIO;
	inflater->allows_trailer = true;
	return fd < 0 ? error_os("cannot be inflated") : map_through(inflater, fd, path, contents);
}

/* Replaces a mapped file with what it inflates to. */
static struct hwt_error *replace_packed(const char *name, bool is_binary, struct bytes *contents)
{
	struct bytes packed = *contents;
	struct inflater *inflater;
	struct hwt_error *error =
		inflater_open(is_binary ? without_trailer(packed) : packed, &inflater);

	*contents = (struct bytes){0};
	if (!error)
		error = (is_binary ? inflate_binary : inflater_map)(inflater, name, contents);
	inflater_close(inflater);
	file_unmap(&packed);
	return error_wrap(error, "%s", name);
}

struct hwt_error *inflate_map_input(const char *path, struct bytes *contents)
{
	struct hwt_error *error = spool_map_input(path, contents);
	return error || !is_compressed(*contents)
		       ? error
		       : replace_packed(input_name(path), false, contents);
}

struct hwt_error *inflate_map_binary(const char *path, struct bytes *contents)
{
	struct hwt_error *error = file_map(path, contents);
	return error || !is_compressed(*contents) ? error : replace_packed(path, true, contents);
}
