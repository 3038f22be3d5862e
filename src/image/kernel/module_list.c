#include "image/kernel/module_list.h"

static struct bytes read_line(struct reader *text)
{
	const uint8_t *end = memchr(text->next, '\n', text->left);
	return read_bytes(text, end ? (size_t)(end - text->next) + 1 : text->left);
}

/* A line of /proc/modules reads "name size users dependents state 0xaddress". */
bool module_list_has(struct bytes list, const struct image *module)
{
	const char *name = module->module + 1;
	size_t length = strcspn(name, "]");
	for (struct reader text = reader_of(list); text.left;) {
		struct bytes line = read_line(&text);
		if (line.size <= length || memcmp(line.data, name, length) != 0 ||
		    line.data[length] != ' ')
			continue;
		const uint8_t *address = memmem(line.data, line.size, " 0x", 3);
		if (!address)
			return false;
		char digits[24] = {0};
		size_t left = line.data + line.size - address;
		memcpy(digits, address, MIN(left, sizeof(digits) - 1));
		return strtoull(digits, NULL, 16) == module->address;
	}
	return false;
}
