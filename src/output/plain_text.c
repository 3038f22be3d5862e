#include "output/plain_text.h"

#include <stdlib.h>
#include <string.h>

void plain_text_print(const char *name, FILE *out)
{
	for (; *name; name++)
		fputc((unsigned char)*name < ' ' || *name == 0x7f ? '?' : *name, out);
}

json_t *plain_text_json(const char *name)
{
	json_t *string = json_string(name);
	char *ascii = string ? NULL : strdup(name);
	if (!ascii)
		return string;

	for (char *byte = ascii; *byte; byte++)
		if ((unsigned char)*byte > 0x7f)
			*byte = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}

/* Of the printable character that begins here. 0 if there is none. */
static size_t printable_size(const unsigned char *bytes)
{
	static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return bytes[0] >= ' ' && bytes[0] < 0x7f;

	size_t size = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0x7f >> size);
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
	return code >= least[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

void plain_text_append(struct text *text, const char *name)
{
	while (*name) {
		size_t size = printable_size((const unsigned char *)name);
		text_append(text, size ? name : "?", MAX(size, 1));
		name += MAX(size, 1);
	}
}
