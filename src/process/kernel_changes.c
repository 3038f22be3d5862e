#include "process/kernel_changes.h"

#include "input/perf/bpf_programs.h"

/*
 * patch() changes the code in a layout. Mappings never change, so each granule that is touched
 * becomes a mapping of its own, with the same image and its own copy of the bytes.
 */

struct patcher {
	struct layouts *layouts;
	/* By address and a hash. Code that changes back gets its old mapping, and so its blocks. */
	struct table versions;
};

/* `bytes` must outlive the layouts. False when memory runs out. */
MUST_CHECK bool patch(struct patcher *patcher, layout_t *layout, uint64_t address,
		      struct bytes bytes);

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

static const uint8_t *intern_version(struct patcher *patcher, uint64_t address,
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
	part.code = intern_version(patcher, part.start, &version);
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

/* One KSYMBOL or TEXT_POKE record. */
struct change {
	moment_t since;
	enum {
		REGISTER,
		UNREGISTER,
		POKE
	} kind;
	/* Where the symbol lies. For a poke, only the start is set. */
	struct mapping place;
	struct bytes old_bytes, new_bytes;
	/* The poke before this one into the same image. */
	const struct change *earlier;
};

struct replay {
	struct image_set *images;
	struct patcher patcher;
	/* The kernel's layouts as the MMAP records have them. */
	const struct timeline *plain;
	VECTOR(struct change) changes;
	struct bpf_programs programs;
	/* From an image to its last poke. */
	struct table last_pokes;
	/* A first pass only finds out which image each poke is for. */
	bool knows_pokes;
	moment_t now;
	layout_t layout;
};

static const struct mapping *plain_mapping(const struct replay *replay, uint64_t address)
{
	return layout_find(replay->patcher.layouts,
			   timeline_at(replay->plain, replay->now, LAYOUT_EMPTY), address);
}

/*
 * A copy of the kernel's memory is from before or after the recording, and can have other code
 * there. A trampoline's own pokes put that right.
 */
static bool is_still_there(const struct replay *replay, const struct mapping *memory,
			   const struct record *record)
{
	if (replay->images->recording->kcore_directory &&
	    record->ksymbol.type != PERF_RECORD_KSYMBOL_TYPE_BPF)
		return true;
	struct symbol symbol = mapping_symbol(memory, record->ksymbol.address);
	return symbol.name && !symbol.offset && !strcmp(symbol.name, record->ksymbol.name);
}

static struct bytes generated_code(const struct replay *replay, const struct record *record)
{
	uint64_t address = record->ksymbol.address;
	struct bytes code = bpf_programs_find(&replay->programs, address, record->ksymbol.name);
	const struct mapping *memory = plain_mapping(replay, address);

	if (code.size || !memory || !is_still_there(replay, memory, record))
		return code;
	return mapping_code(memory, address);
}

static bool add_symbol(struct replay *replay, const struct record *record)
{
	struct change change = {.since = replay->now, .kind = UNREGISTER};
	change.place.start = record->ksymbol.address;

	if (!(record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)) {
		change.kind = REGISTER;
		if (!image_set_map_generated(replay->images, record, generated_code(replay, record),
					     &change.place))
			return false;
	}
	return vector_push(&replay->changes, change);
}

static bool add_poke(struct replay *replay, const struct record *record)
{
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_KERNEL)
		return true;
	return vector_push(&replay->changes, (struct change){
						     .since = replay->now,
						     .kind = POKE,
						     .place.start = record->text_poke.address,
						     .old_bytes = record->text_poke.old_bytes,
						     .new_bytes = record->text_poke.new_bytes,
					     });
}

static bool collect(struct replay *replay, const struct recording *recording)
{
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		uint32_t type = recording_record_type(recording, i);
		if (type != PERF_RECORD_KSYMBOL && type != PERF_RECORD_TEXT_POKE)
			continue;
		struct record record;
		recording_record(recording, i, &record);
		replay->now = i + 1;
		if (!(type == PERF_RECORD_KSYMBOL ? add_symbol : add_poke)(replay, &record))
			return false;
	}
	return true;
}

/*
 * A copy of the code can be from any time, so the old bytes of the pokes to come are put back.
 * That also cuts the mapping once and for all, and the parts between pokes keep their blocks.
 */
static bool undo_later_pokes(struct replay *replay, struct mapping mapping)
{
	const struct change *poke = table_get(&replay->last_pokes, (uintptr_t)mapping.image, 0);
	for (; poke && poke->since > replay->now; poke = poke->earlier)
		if (poke->place.start >= mapping.start && poke->place.start < mapping.end &&
		    !patch(&replay->patcher, &replay->layout, poke->place.start, poke->old_bytes))
			return false;
	return true;
}

static bool place(struct replay *replay, struct mapping mapping)
{
	return layout_map(replay->patcher.layouts, &replay->layout, mapping) &&
	       (!replay->knows_pokes || undo_later_pokes(replay, mapping));
}

/* Places what a plain layout has and the one before it lacks. Older nodes are common to both. */
static bool place_new(struct replay *replay, layout_t before, layout_t after)
{
	const struct layouts *layouts = replay->patcher.layouts;
	VECTOR(layout_t) pending = {0};
	bool ok = vector_push(&pending, after);

	while (ok && pending.count) {
		layout_t next = pending.items[--pending.count];
		if (next <= before)
			continue;
		struct layout_node node = layouts->nodes.items[next - 1];
		const struct mapping *old = layout_find(layouts, before, node.mapping->start);
		bool is_known = old && old->image == node.mapping->image &&
				old->end >= node.mapping->end &&
				mapping_offset(old, node.mapping->start) == node.mapping->offset;
		ok = (is_known || place(replay, *node.mapping)) &&
		     vector_push(&pending, node.lower) && vector_push(&pending, node.higher);
	}
	vector_free(&pending);
	return ok;
}

static bool unregister(struct replay *replay, uint64_t address)
{
	const struct mapping *mapping =
		layout_find(replay->patcher.layouts, replay->layout, address);
	uint64_t size = mapping ? image_generated_size(mapping->image) : 0;
	if (!size)
		return true;

	uint64_t start = mapping->start - mapping->offset;
	return layout_map(replay->patcher.layouts, &replay->layout,
			  (struct mapping){.start = start, .end = start + size});
}

static bool note_poke(struct replay *replay, struct change *poke)
{
	const struct mapping *mapping =
		layout_find(replay->patcher.layouts, replay->layout, poke->place.start);
	if (!mapping)
		return true;
	poke->earlier = table_get(&replay->last_pokes, (uintptr_t)mapping->image, 0);
	return table_put(&replay->last_pokes, (uintptr_t)mapping->image, 0, poke);
}

/* `record` puts in a function's code as it finds it, which can be after pokes that are to come. */
static bool apply_poke(struct replay *replay, const struct change *poke)
{
	uint64_t address = poke->place.start;
	const struct mapping *found = layout_find(replay->patcher.layouts, replay->layout, address);
	struct mapping whole = {.image = found ? found->image : NULL};

	if (found) {
		whole.start = found->start - found->offset;
		whole.end = whole.start + image_generated_size(found->image);
	}
	bool completes = found && whole.end > whole.start && !poke->old_bytes.size &&
			 address + poke->new_bytes.size == whole.end;
	return patch(&replay->patcher, &replay->layout, address, poke->new_bytes) &&
	       (!completes || undo_later_pokes(replay, whole));
}

static bool apply(struct replay *replay, struct change *change)
{
	if (change->kind == REGISTER)
		return place(replay, change->place);
	if (change->kind == UNREGISTER)
		return unregister(replay, change->place.start);
	return replay->knows_pokes ? apply_poke(replay, change) : note_poke(replay, change);
}

/* Merges the changes with those of the plain timeline. */
static bool play(struct replay *replay, struct timeline *result)
{
	size_t mapped = 0, changed = 0;
	const struct timeline_change *plain = replay->plain->changes.items;
	size_t plain_count = replay->plain->changes.count;
	bool ok = true;

	replay->layout = LAYOUT_EMPTY;
	while (ok && (mapped < plain_count || changed < replay->changes.count)) {
		struct change *change = replay->changes.items + changed;
		if (changed == replay->changes.count ||
		    (mapped < plain_count && plain[mapped].since <= change->since)) {
			replay->now = plain[mapped].since;
			ok = place_new(replay, mapped ? plain[mapped - 1].value : LAYOUT_EMPTY,
				       plain[mapped].value);
			mapped++;
		} else {
			replay->now = change->since;
			ok = apply(replay, change);
			changed++;
		}
		ok = ok && timeline_set(result, replay->now, replay->layout);
	}
	return ok;
}

bool kernel_changes_apply(struct image_set *images, struct layouts *layouts,
			  struct timeline *kernel)
{
	struct replay replay = {.images = images, .patcher.layouts = layouts, .plain = kernel};
	bool ok = bpf_programs_read(&replay.programs, images->recording) &&
		  collect(&replay, images->recording);

	if (ok && replay.changes.count) {
		struct timeline result = {0};
		ok = play(&replay, &result);
		timeline_free(&result);
		replay.knows_pokes = true;
		ok = ok && play(&replay, &result);
		timeline_free(kernel);
		*kernel = result;
	}
	vector_free(&replay.changes);
	bpf_programs_free(&replay.programs);
	table_free(&replay.last_pokes);
	table_free(&replay.patcher.versions);
	return ok;
}
