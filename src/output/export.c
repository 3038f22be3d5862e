#include "output/export.h"

#include "output/folded.h"

static const struct export_format formats[] = {
	{"folded", "stacks for flame graph tools and speedscope", EXPORT_WEIGHT, folded_write},
	{0},
};

const struct export_format *export_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) && formats[index].name ? &formats[index] : NULL;
}
