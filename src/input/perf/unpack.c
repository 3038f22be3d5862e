#include "input/perf/unpack.h"

#include <inttypes.h>
#include <unistd.h>
#include <zstd.h>

#include "base/limits.h"
#include "input/opening.h"
#include "input/perf/salvage.h"
#include "input/spool.h"

struct unpacker {
	ZSTD_DStream *stream;
	int spool;
	uint64_t packed_size, unpacked_size;
	/* What zstd objected to, or NULL. */
	const char *damage;
};

static struct bytes packed_bytes(const struct file_record *record)
{
	struct reader body = perf_record_body(record->bytes);
	if (record->type == TOOL_RECORD_COMPRESSED)
		return read_bytes(&body, body.left);
	uint64_t size = read_u64(&body);
	return read_bytes(&body, MIN(size, body.left));
}

/* A small file must not fill the disk. Real recordings shrink by a factor of 5 to 100. */
static struct hwt_error *keep(struct unpacker *unpacker, struct bytes bytes)
{
	unpacker->unpacked_size += bytes.size;
	if (unpacker->unpacked_size >
	    limit_of_expansion(LIMIT_RECORDS_MIB, LIMIT_RECORDS_RATIO, unpacker->packed_size))
		return error_new(
			HWT_ERROR_UNSUPPORTED,
			"its compressed records expand past the limit of %d times their size",
			LIMIT_RECORDS_RATIO);
	return spool_write(unpacker->spool, bytes);
}

static struct hwt_error *unpack_bytes(struct unpacker *unpacker, struct bytes packed)
{
	unpacker->packed_size += packed.size;
	ZSTD_inBuffer input = {packed.data, packed.size, 0};
	for (bool more = packed.size > 0; more;) {
		uint8_t buffer[64 * 1024];
		ZSTD_outBuffer output = {buffer, sizeof(buffer), 0};
		size_t status = ZSTD_decompressStream(unpacker->stream, &output, &input);
		if (ZSTD_isError(status)) {
			unpacker->damage = ZSTD_getErrorName(status);
			return NULL;
		}
		struct hwt_error *error = keep(unpacker, (struct bytes){buffer, output.pos});
		if (error)
			return error;
		more = input.pos < input.size || output.pos == output.size;
	}
	return NULL;
}

static struct hwt_error *unpack_records(struct recording *recording, struct perf_part *part,
					struct unpacker *unpacker)
{
	const struct perf_part packed = {.records = part->records,
					 .offset = part->offset,
					 .incomplete = part->incomplete,
					 .pager = part->pager};
	struct file_record record;
	for (struct perf_walk walk = perf_walk_of(&packed); perf_walk_next(&walk, &record);) {
		pager_note(recording->pager, record.bytes.data);
		if (!is_compressed_record(&record))
			continue;
		/* They are one stream, and a piece of it may have been among the skipped bytes. */
		if (walk.damage.skipped_bytes)
			unpacker->damage = "it follows a gap";
		struct hwt_error *error =
			unpacker->damage ? NULL : unpack_bytes(unpacker, packed_bytes(&record));
		if (error)
			return error_wrap(error, "%s", recording->path);
		if (!vector_push(&part->unpacked_ends, unpacker->unpacked_size))
			return error_no_memory();
		part->is_unpacked_in_part = unpacker->damage;
		if (unpacker->damage)
			return perf_losses_add(
				recording,
				"the compressed record at offset %#" PRIx64
				" is damaged (%s); compressed records from there on are lost",
				record.offset, unpacker->damage);
	}
	return NULL;
}

struct hwt_error *perf_unpack(struct recording *recording, struct perf_part *part)
{
	struct unpacker unpacker = {0};
	struct hwt_error *error = spool_create(&unpacker.spool);
	if (error)
		return error_wrap(error, "%s", recording->path);

	unpacker.stream = ZSTD_createDStream();
	error = unpacker.stream ? unpack_records(recording, part, &unpacker) : error_no_memory();
	if (!error)
		error = opening_map_fd(recording, unpacker.spool, recording->path, &part->unpacked);
	ZSTD_freeDStream(unpacker.stream);
	close(unpacker.spool);
	return error;
}
