#include "output/export.h"

#include "output/folded.h"
#include "output/timeline_formats.h"

static const struct export_format formats[] = {
	{"perfetto", "a timeline for the Perfetto UI", EXPORT_MIN_DURATION | EXPORT_MAX_DEPTH,
	 perfetto_export},
	{"sqlite", "a database of threads, symbols, calls and gaps",
	 EXPORT_MIN_DURATION | EXPORT_MAX_DEPTH, sqlite_export},
	{"folded", "stacks for flame graph tools and speedscope", EXPORT_WEIGHT, folded_write},
	{0},
};

const struct export_format *export_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) && formats[index].name ? &formats[index] : NULL;
}
