#include "code/inflate.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/file.h"
#include "base/limits.h"

/* Not with libdw, which would inflate any amount into memory, and may lack zstd. */
struct inflation {
	int out;
	uint64_t size, most;
	/* Why it failed, if that is known. */
	const char *cause;
	uint8_t buffer[1 << 15];
};

static bool keep(struct inflation *inflation, size_t size)
{
	inflation->size += size;
	return inflation->size <= inflation->most &&
	       write(inflation->out, inflation->buffer, size) == (ssize_t)size;
}

static void skip(struct bytes *packed, size_t size)
{
	packed->data += size;
	packed->size -= size;
}

static bool inflate_zstd(struct bytes *packed, struct inflation *inflation)
{
	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = {packed->data, packed->size, 0};
	size_t pending = 1;
	bool goes_on = stream;

	while (goes_on && pending) {
		ZSTD_outBuffer output = {inflation->buffer, sizeof(inflation->buffer), 0};
		pending = ZSTD_decompressStream(stream, &output, &input);
		goes_on = !ZSTD_isError(pending) && keep(inflation, output.pos) &&
			  (!pending || output.pos || input.pos < input.size);
	}
	if (ZSTD_isError(pending))
		inflation->cause = ZSTD_getErrorName(pending);
	skip(packed, input.pos);
	ZSTD_freeDStream(stream);
	return goes_on;
}

static bool inflate_gzip(struct bytes *packed, struct inflation *inflation)
{
	enum {
		WITH_GZIP_HEADER = 16
	};
	z_stream stream = {.next_in = packed->data, .avail_in = MIN(packed->size, UINT32_MAX)};
	int status = inflateInit2(&stream, MAX_WBITS + WITH_GZIP_HEADER);

	while (status == Z_OK) {
		stream.next_out = inflation->buffer;
		stream.avail_out = sizeof(inflation->buffer);
		status = inflate(&stream, Z_NO_FLUSH);
		if (!keep(inflation, sizeof(inflation->buffer) - stream.avail_out))
			status = Z_ERRNO;
	}
	inflation->cause = stream.msg;
	skip(packed, stream.next_in - packed->data);
	inflateEnd(&stream);
	return status == Z_STREAM_END;
}

static bool inflate_xz(struct bytes *packed, struct inflation *inflation)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, inflation->most, 0);

	stream.next_in = packed->data;
	stream.avail_in = packed->size;
	while (status == LZMA_OK) {
		stream.next_out = inflation->buffer;
		stream.avail_out = sizeof(inflation->buffer);
		status = lzma_code(&stream, LZMA_FINISH);
		if (!keep(inflation, sizeof(inflation->buffer) - stream.avail_out))
			status = LZMA_BUF_ERROR;
	}
	skip(packed, stream.next_in - packed->data);
	/* The format allows padding between streams. */
	while (packed->size && !*packed->data)
		skip(packed, 1);
	lzma_end(&stream);
	return status == LZMA_STREAM_END;
}

static bool begins_with(struct bytes contents, const char *magic)
{
	return contents.size >= strlen(magic) && !memcmp(contents.data, magic, strlen(magic));
}

bool inflate_is_zstd(struct bytes contents)
{
	uint32_t magic = contents.size < sizeof(magic) ? 0 : load_le(contents.data, sizeof(magic));
	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/* Takes one frame, member or stream off the front of `packed`. */
typedef bool inflater_t(struct bytes *packed, struct inflation *inflation);

/* NULL if it is not compressed. */
static inflater_t *inflater_for(struct bytes contents)
{
	if (inflate_is_zstd(contents))
		return inflate_zstd;
	if (begins_with(contents, "\x1f\x8b"))
		return inflate_gzip;
	return begins_with(contents, "\3757zXZ") ? inflate_xz : NULL;
}

/*
 * Each format can have several parts in a row. What else follows is left alone: a signature, or the
 * size that the kernel's build appends, whose four bytes can look like a magic number.
 */
static bool inflate_parts(struct bytes packed, inflater_t *inflater, struct inflation *inflation)
{
	do {
		if (!inflater(&packed, inflation))
			return false;
	} while (packed.size > sizeof(uint32_t) && inflater_for(packed) == inflater);
	return true;
}

static struct hwt_error *map_inflated(const char *path, struct bytes packed, inflater_t *inflater,
				      struct bytes *contents)
{
	struct inflation inflation = {
		.out = memfd_create("inflated", MFD_CLOEXEC),
		.most = limit_of_expansion(LIMIT_BINARY_MIB, LIMIT_BINARY_RATIO, packed.size)};
	if (inflation.out < 0)
		return error_os("cannot inflate %s", path);

	struct hwt_error *error;
	if (inflate_parts(packed, inflater, &inflation))
		error = file_map_fd(inflation.out, path, contents);
	else if (inflation.size > inflation.most)
		error = error_new(HWT_ERROR_UNSUPPORTED,
				  "%s: expands past the limit of %d MiB and %d times its size",
				  path, LIMIT_BINARY_MIB, LIMIT_BINARY_RATIO);
	else if (inflation.cause)
		error = error_new(HWT_ERROR_FORMAT, "%s: cannot be inflated: %s", path,
				  inflation.cause);
	else
		error = error_new(HWT_ERROR_FORMAT, "%s: cannot be inflated", path);
	close(inflation.out);
	return error;
}

struct hwt_error *inflate_map(const char *path, struct bytes *contents)
{
	struct hwt_error *error = file_map(path, contents);
	inflater_t *inflater = inflater_for(*contents);
	if (error || !inflater)
		return error;

	struct bytes packed = *contents;
	*contents = (struct bytes){0};
	error = map_inflated(path, packed, inflater, contents);
	file_unmap(&packed);
	return error;
}
