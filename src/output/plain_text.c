#include "output/plain_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void plain_text_print(const char *name, FILE *out)
{
	for (const char *end = name + strlen(name); name < end;) {
		size_t size = printable_size(name, end - name);
		fwrite(size ? name : "?", 1, MAX(size, 1), out);
		name += MAX(size, 1);
	}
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

void plain_text_append(struct text *text, const char *name)
{
	for (const char *end = name + strlen(name); name < end;) {
		size_t size = printable_size(name, end - name);
		text_append(text, size ? name : "?", MAX(size, 1));
		name += MAX(size, 1);
	}
}
