#include "archive/format.h"

#include <string.h>

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

uint32_t tar_checksum(const struct tar_header *header)
{
	struct tar_header blank = *header;
	memset(blank.checksum, ' ', sizeof(blank.checksum));

	uint32_t sum = 0;
	for (size_t i = 0; i < sizeof(blank); i++)
		sum += ((const uint8_t *)&blank)[i];
	return sum;
}

bool archive_name_is_safe(const char *name)
{
	if (!*name || *name == '/')
		return false;
	while (*name) {
		size_t length = strcspn(name, "/");
		if (length == 2 && !strncmp(name, "..", length))
			return false;
		name += length + (name[length] == '/');
	}
	return true;
}
