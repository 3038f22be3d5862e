#include "output/export.h"

static const struct export_format formats[] = {
	{0},
};

const struct export_format *export_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) && formats[index].name ? &formats[index] : NULL;
}
