#include "perf/script/options.h"

static bool names_address(const char *item, uint32_t range, uint64_t address)
{
	char *end;
	uint64_t start = strtoull(item, &end, 16);
	return end != item && !*end && address - start < MAX(range, 1);
}

static bool takes_symbol(const struct place_filter *filter, const struct mapping *mapping,
			 uint64_t address)
{
	const char *name = mapping_symbol(mapping, address).name;

	for (size_t i = 0; i < filter->symbols.count; i++)
		if (names_address(filter->symbols.items[i], filter->address_range, address))
			return true;
	return name && name_list_has(&filter->symbols, name);
}

bool place_filter_takes(const struct place_filter *filter, const struct mapping *mapping,
			uint64_t address)
{
	if (!mapping)
		return place_filter_takes_all(filter);
	return name_list_takes_file(&filter->files, image_name(mapping->image)) &&
	       (!filter->symbols.count || takes_symbol(filter, mapping, address));
}

void place_filter_free(struct place_filter *filter)
{
	name_list_free(&filter->files);
	name_list_free(&filter->symbols);
}
