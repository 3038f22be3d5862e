#include "code/stand_in_id.h"

#include <endian.h>
#include <string.h>

static const char tag[8] = "hwtrace";

/* The tag, the size and an FNV-1a hash. It tells builds apart, but does not stop forgery. */
struct build_id stand_in_id_of(struct bytes contents)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < contents.size; i++)
		hash = (hash ^ contents.data[i]) * UINT64_C(0x100000001b3);

	struct build_id id = {.size = BUILD_ID_MAX_SIZE};
	uint32_t size = htole32((uint32_t)contents.size);
	hash = htole64(hash);
	memcpy(id.bytes, tag, sizeof(tag));
	memcpy(id.bytes + sizeof(tag), &size, sizeof(size));
	memcpy(id.bytes + sizeof(tag) + sizeof(size), &hash, sizeof(hash));
	return id;
}

bool is_stand_in_id(const struct build_id *id)
{
	return id->size == BUILD_ID_MAX_SIZE && memcmp(id->bytes, tag, sizeof(tag)) == 0;
}
