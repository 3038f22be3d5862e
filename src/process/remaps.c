#include "process/remaps.h"

static uint64_t bias_of(const struct mapping *mapping)
{
	return mapping->start - mapping->offset;
}

static bool is_for_generated_code(const struct image *image)
{
	return image_is_scratch(image) || image_is_jitdump(image);
}

static bool replaces_code(const struct remaps *remaps, const struct mapping *new,
			  const struct mapping *old)
{
	if (old->image == new->image && bias_of(old) == bias_of(new))
		return false;
	/* Scratch memory is only the room for a jitdump's code. */
	if (is_for_generated_code(old->image) && is_for_generated_code(new->image))
		return image_is_jitdump(old->image) && image_is_jitdump(new->image);
	return image_is_jitdump(old->image) ||
	       table_get(&remaps->executable, (uintptr_t)old->image, bias_of(old));
}

bool remaps_note(struct remaps *remaps, const struct layouts *layouts, layout_t layout,
		 const struct mapping *mapping, bool is_code, struct remap at)
{
	if (!mapping->image)
		return true;
	for (const struct mapping *old = layout_find_from(layouts, layout, mapping->start);
	     old && old->start < mapping->end; old = layout_find_from(layouts, layout, old->end)) {
		at.start = MAX(old->start, mapping->start);
		at.end = MIN(old->end, mapping->end);
		if (replaces_code(remaps, mapping, old) && !vector_push(&remaps->all, at))
			return false;
	}
	return !is_code || table_put(&remaps->executable, (uintptr_t)mapping->image,
				     bias_of(mapping), mapping->image);
}

void remaps_note_trace_start(struct remaps *remaps)
{
	if (!remaps->trace_has_started)
		remaps->all.count = 0;
	remaps->trace_has_started = true;
}

size_t remaps_first_from(const struct remaps *remaps, moment_t moment)
{
	return vector_count_leading(remap, &remaps->all, remap->record < moment);
}

void remaps_free(struct remaps *remaps)
{
	vector_free(&remaps->all);
	table_free(&remaps->executable);
}
