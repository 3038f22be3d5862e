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
