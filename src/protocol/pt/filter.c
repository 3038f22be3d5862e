#include "protocol/pt/filter.h"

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
