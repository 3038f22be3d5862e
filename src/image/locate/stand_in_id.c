#include "image/locate/stand_in_id.h"

#include <unistd.h>

#include "base/digest.h"
#include "input/perf/format.h"

static const char tag[8] = STAND_IN_ID_TAG;

/* The tag, the size and an FNV-1a hash. It tells builds apart, but does not stop forgery. */
static struct build_id id_of(uint64_t file_size, uint64_t hash)
{
	struct build_id id = {.size = BUILD_ID_MAX_SIZE};
	uint32_t size = htole32((uint32_t)file_size);
	hash = htole64(hash);
	memcpy(id.bytes, tag, sizeof(tag));
	memcpy(id.bytes + sizeof(tag), &size, sizeof(size));
	memcpy(id.bytes + sizeof(tag) + sizeof(size), &hash, sizeof(hash));
	return id;
}

struct build_id stand_in_id_of(struct bytes contents)
{
	return id_of(contents.size, digest_bytes(DIGEST_START, contents.data, contents.size));
}

struct build_id stand_in_id_of_file(int fd)
{
	char piece[64 << 10];
	uint64_t size = 0, hash = DIGEST_START;
	ssize_t got;

	for (; (got = pread(fd, piece, sizeof(piece), (off_t)size)) > 0; size += got)
		hash = digest_bytes(hash, piece, got);
	return got < 0 ? (struct build_id){0} : id_of(size, hash);
}

bool is_stand_in_id(const struct build_id *id)
{
	return id->size == BUILD_ID_MAX_SIZE && memcmp(id->bytes, tag, sizeof(tag)) == 0;
}

struct build_id unread_file_id(void)
{
	return id_of(0, 0);
}

bool is_unread_file_id(const struct build_id *id)
{
	struct build_id unread = unread_file_id();
	return memcmp(id, &unread, sizeof(unread)) == 0;
}
