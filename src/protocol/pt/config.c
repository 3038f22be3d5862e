#include "protocol/pt/config.h"

static const struct {
	uint8_t family;
	/* The first 0 ends them. */
	uint8_t models[14];
	unsigned errata;
} cpus[] = {
	/* Broadwell. */
	{6, {0x3d, 0x47, 0x4f, 0x56}, PT_BDM64},
	/* Skylake to Comet Lake. */
	{6, {0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6}, PT_SKD007 | PT_SKD022 | PT_SKL168},
	/* Xeons, from Skylake on. */
	{6, {0x55}, PT_SKD007 | PT_SKD022 | PT_SKZ84},
	{6, {0x6a, 0x6c, 0x8f, 0xad, 0xae, 0xcf}, PT_SKD022 | PT_SKZ84},
	{19, {0x01}, PT_SKD022 | PT_SKZ84},
	/* Cannon Lake to Rocket Lake. */
	{6, {0x66, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7, 0xa8}, PT_SKD022},
	/* Alder Lake and the hybrids after it. */
	{6,
	 {0x97, 0x9a, 0xaa, 0xac, 0xb5, 0xb7, 0xba, 0xbd, 0xbf, 0xc5, 0xc6, 0xcc, 0xd5},
	 PT_SKD022},
	{18, {0x01, 0x03}, PT_SKD022},
	/* Goldmont. */
	{6, {0x5c}, PT_APL12 | PT_LATE_FUP},
	{6, {0x5f}, PT_APL12},
};

unsigned pt_errata_of(const struct pt_config *config)
{
	for (size_t i = 0; i < ARRAY_SIZE(cpus); i++)
		for (const uint8_t *model = cpus[i].models; *model; model++)
			if (cpus[i].family == config->family && *model == config->model)
				return cpus[i].errata;
	return 0;
}

static const char separators[] = ", \n";

static uint64_t read_number(const char **text)
{
	char *end;
	uint64_t number = strtoull(*text, &end, 0);
	*text = end + strspn(end, " ");
	return number;
}

static struct hwt_error *parse_filter(const char **text, struct pt_filter *filter)
{
	const char *action = *text;
	size_t length = strcspn(action, separators);

	filter->stops = !strncmp(action, "stop", length) || !strncmp(action, "tracestop", length);
	if (!filter->stops && strncmp(action, "filter", length) != 0 &&
	    strncmp(action, "start", length) != 0)
		return error_new(HWT_ERROR_FORMAT, "unknown kind of address filter '%.*s'",
				 (int)length, action);

	*text += length;
	filter->start = read_number(text);
	if (**text == '/') {
		++*text;
		filter->size = read_number(text);
	}
	if (**text != '@')
		return NULL;

	*text += strspn(*text, "@ ");
	length = strcspn(*text, separators);
	filter->file = strndup(*text, length);
	*text += length;
	return filter->file ? NULL : error_no_memory();
}

struct hwt_error *pt_filters_parse(const char *text, pt_filters_t *filters)
{
	for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
		if (!vector_push(filters, (struct pt_filter){0}))
			return error_no_memory();
		struct hwt_error *error = parse_filter(&text, vector_last(filters));
		if (error)
			return error;
	}
	return NULL;
}

void pt_filters_free(pt_filters_t *filters)
{
	vector_for_each(filter, filters)
		free(filter->file);
	vector_free(filters);
}

static bool covers(const struct pt_filter *filter, const struct mapping *mapping, uint64_t address)
{
	if (!mapping)
		return !filter->file && address - filter->start < filter->size;
	return filter->file && !strcmp(filter->file, image_name(mapping->image)) &&
	       address - mapping->start + mapping->offset - filter->start < filter->size;
}

bool pt_filters_exclude(const pt_filters_t *filters, const struct mapping *mapping,
			uint64_t address)
{
	bool restricted = false, included = false;

	vector_for_each(filter, filters) {
		bool inside = covers(filter, mapping, address);
		if (filter->stops && inside)
			return true;
		restricted |= !filter->stops;
		included |= inside;
	}
	return restricted && !included;
}
