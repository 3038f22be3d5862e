/* What a plugin can ask of its host. Outside a sample, it can only have its arguments. */
#include <elf.h>

#include "image/locate/locate.h"
#include "perf/script/dlfilter_private.h"

struct binary_facts {
	struct build_id id;
	bool is_64_bit;
};

/* NULL when memory runs out. */
static const struct binary_facts *facts_of(struct dlfilter *filter, struct image *image)
{
	struct binary_facts *facts = table_get(&filter->binaries, (uintptr_t)image, 0);
	if (facts)
		return facts;
	facts = arena_alloc(&filter->arena, sizeof(*facts));
	if (!facts || !table_put(&filter->binaries, (uintptr_t)image, 0, facts))
		return NULL;

	struct bytes file = mapping_code(&(struct mapping){.end = UINT64_MAX, .image = image}, 0);
	bool is_elf = file.size >= EI_NIDENT && !memcmp(file.data, ELFMAG, SELFMAG);
	facts->id = image_build_id(image)->size ? *image_build_id(image) : elf_build_id(file);
	facts->is_64_bit = !is_elf || file.data[EI_CLASS] == ELFCLASS64;
	return facts;
}

static const struct mapping *mapping_at(const struct dlfilter *filter, uint64_t address)
{
	return history_mapping(filter->session->history,
			       filter->subject->sample->context->task.space, address);
}

static void name_symbol(struct dlfilter_place *place, struct symbol symbol)
{
	if (!symbol.name)
		return;
	place->symbol = symbol.name;
	place->symbol_offset = symbol.offset;
	place->symbol_start = place->position - symbol.offset;
	place->symbol_end = place->symbol_start + symbol.size;
	place->symbol_binding = symbol.binding;
}

static struct dlfilter_place resolve(struct dlfilter *filter, uint64_t address)
{
	const struct mapping *mapping = mapping_at(filter, address);
	struct dlfilter_place place = {
		.size = sizeof(place),
		.position = address,
		.in_kernel = address >= history_kernel_start(filter->session->history),
	};
	if (!mapping)
		return place;

	place.position = place.in_kernel ? address : mapping_offset(mapping, address);
	place.file = image_name(mapping->image);
	name_symbol(&place, mapping_symbol(mapping, address));
	const struct binary_facts *facts = facts_of(filter, mapping->image);
	if (facts) {
		place.is_64_bit = facts->is_64_bit;
		place.build_id_size = facts->id.size;
		place.build_id = facts->id.bytes;
	}
	return place;
}

static const struct dlfilter_place *resolve_ip(void *context)
{
	struct dlfilter *filter = context;
	if (!filter->subject)
		return NULL;

	if (!filter->ip.size) {
		filter->ip = resolve(filter, filter->subject->sample->ip);
		filter->ip.comm = filter->subject->sample->context->task.comm;
		filter->ip.filtered = filter->subject->filtered;
	}
	return &filter->ip;
}

static const struct dlfilter_place *resolve_target(void *context)
{
	struct dlfilter *filter = context;
	if (!filter->subject || !filter->subject->address_has_symbol)
		return NULL;

	if (!filter->target.size)
		filter->target = resolve(filter, filter->subject->sample->target);
	return &filter->target;
}

static char **arguments(void *context, int *count)
{
	const struct dlfilter *filter = context;
	if (!count)
		return NULL;

	*count = (int)filter->options->arguments.count;
	return filter->options->arguments.items;
}

/* The plugin says how much of the layout it knows. */
static int32_t resolve_address(void *context, uint64_t address, struct dlfilter_place *place)
{
	struct dlfilter *filter = context;
	if (!filter->subject || !place)
		return -1;

	struct dlfilter_place found = resolve(filter, address);
	memcpy(&found.size, place, sizeof(found.size));
	memcpy(place, &found, MIN(found.size, sizeof(found)));
	return 0;
}

/* All that a place points to lives as long as the session. */
static void release_place(void *context, struct dlfilter_place *place)
{
	(void)context;
	(void)place;
}

static const uint8_t *instruction(void *context, uint32_t *size)
{
	const struct dlfilter *filter = context;
	if (!size)
		return NULL;

	struct bytes code = filter->subject ? filter->subject->instruction : (struct bytes){0};
	*size = code.size;
	return code.data;
}

static const char *source_line(void *context, uint32_t *line)
{
	struct dlfilter *filter = context;
	if (!filter->subject || !line)
		return NULL;

	uint64_t ip = filter->subject->sample->ip;
	const struct mapping *mapping = mapping_at(filter, ip);
	struct source_line source =
		mapping ? lines_find(&filter->lines, mapping, ip) : (struct source_line){0};
	*line = source.line;
	return source.file;
}

static struct perf_event_attr *attributes(void *context)
{
	struct dlfilter *filter = context;
	if (!filter->subject)
		return NULL;

	filter->attr = filter->subject->event->attr;
	return &filter->attr;
}

static int32_t read_code(void *context, uint64_t address, void *buffer, uint32_t size)
{
	const struct dlfilter *filter = context;
	const struct mapping *mapping = filter->subject ? mapping_at(filter, address) : NULL;
	struct bytes code = mapping ? mapping_code(mapping, address) : (struct bytes){0};
	if (!code.size)
		return -1;

	size = MIN(MIN(size, code.size), INT32_MAX);
	memcpy(buffer, code.data, size);
	return (int32_t)size;
}

const struct dlfilter_services dlfilter_services = {
	.resolve_ip = resolve_ip,
	.resolve_target = resolve_target,
	.arguments = arguments,
	.resolve_address = resolve_address,
	.instruction = instruction,
	.source_line = source_line,
	.attributes = attributes,
	.read_code = read_code,
	.release_place = release_place,
};
