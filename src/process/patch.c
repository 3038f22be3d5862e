#include "process/patch.h"

enum {
	GRANULE = 256,
	/* How far a mapping's last instruction can reach beyond it. */
	OVERHANG = INSTRUCTION_MAX_SIZE - 1,
};

/* The bytes after the end are part of it, because a block may have been decoded from them. */
struct version {
	uint8_t bytes[GRANULE + OVERHANG];
};

static void read_version(const struct layouts *layouts, layout_t layout, uint64_t address,
			 size_t size, struct version *version)
{
	for (size_t done = 0; done < size;) {
		const struct mapping *mapping = layout_find(layouts, layout, address + done);
		struct bytes code =
			mapping ? mapping_code(mapping, address + done) : (struct bytes){0};
		if (!code.size)
			return;
		size_t part = MIN(code.size, size - done);
		memcpy(version->bytes + done, code.data, part);
		done += part;
	}
}

static const uint8_t *intern(struct patcher *patcher, uint64_t address,
			     const struct version *wanted)
{
	uint64_t key = 0;
	for (size_t i = 0; i < sizeof(wanted->bytes); i++)
		key = key * 0x100000001b3 + wanted->bytes[i];

	struct version *version;
	for (; (version = table_get(&patcher->versions, address, key)); key++)
		if (memcmp(version, wanted, sizeof(*wanted)) == 0)
			return version->bytes;

	version = arena_alloc(&patcher->layouts->arena, sizeof(*version));
	if (!version || !table_put(&patcher->versions, address, key, version))
		return NULL;
	*version = *wanted;
	return version->bytes;
}

/* The part of a mapping that lies in the granule of `address` and has code. Can be empty. */
static struct mapping granule_at(const struct mapping *mapping, uint64_t address)
{
	uint64_t start = MAX(mapping->start, address - address % GRANULE);
	uint64_t size = MIN(mapping_code(mapping, start).size, GRANULE - start % GRANULE);
	return mapping_part(mapping, start, start + size);
}

static bool rewrite(struct patcher *patcher, layout_t *layout, struct mapping part,
		    uint64_t address, struct bytes bytes)
{
	struct version version = {0};
	size_t size = part.end - part.start + OVERHANG;
	read_version(patcher->layouts, *layout, part.start, size, &version);

	uint64_t from = MAX(address, part.start);
	uint64_t to = MIN(address + bytes.size, part.start + size);
	memcpy(version.bytes + (from - part.start), bytes.data + (from - address), to - from);
	part.code = intern(patcher, part.start, &version);
	return part.code && layout_map(patcher->layouts, layout, part);
}

/* A trampoline has no code but what is poked into it. */
static bool fill(struct patcher *patcher, layout_t *layout, uint64_t address, struct bytes bytes)
{
	const struct mapping *mapping = layout_find(patcher->layouts, *layout, address);
	uint64_t size = mapping ? image_generated_size(mapping->image) : 0;
	if (!size)
		return true;

	size = MIN(bytes.size, size - mapping_offset(mapping, address));
	if (mapping_code(mapping, address).size >= size)
		return true;
	struct mapping part = mapping_part(mapping, address, address + size);
	part.code = bytes.data;
	return layout_map(patcher->layouts, layout, part);
}

bool patch(struct patcher *patcher, layout_t *layout, uint64_t address, struct bytes bytes)
{
	if (!bytes.size || address > UINT64_MAX - bytes.size - sizeof(struct version))
		return true;
	if (!fill(patcher, layout, address, bytes))
		return false;

	for (uint64_t at = address - MIN(address, OVERHANG); at < address + bytes.size;) {
		const struct mapping *mapping = layout_find(patcher->layouts, *layout, at);
		struct mapping part = mapping ? granule_at(mapping, at) : (struct mapping){0};
		if (part.end > at && !rewrite(patcher, layout, part, address, bytes))
			return false;
		at = MAX(at + 1, part.end);
	}
	return true;
}
