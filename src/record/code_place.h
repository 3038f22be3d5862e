/*
 * A place in a file's code, which can be told from a mapping of that file in any process. It is a
 * plain value that needs only the C library, as the QEMU plugin gets one too.
 */
#pragma once

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/compiler.h"

struct code_place {
	uint64_t device, inode, offset;
	/* The last part of the file's path. It is empty if there is no place. */
	char file_name[NAME_MAX + 1];
};

/* A mapping as the kernel tells of it. */
struct mapped_code {
	uint64_t start, size, offset;
	uint32_t major, minor;
	uint64_t inode;
	const char *path;
};

/* Devices, and even inodes, differ between an overlay and the file system under it. */
static inline bool code_place_is_in_file(const struct code_place *place,
					 const struct mapped_code *mapping)
{
	const char *slash = strrchr(mapping->path, '/');
	bool has_name = slash && !strcmp(slash + 1, place->file_name);
	struct stat file;

	if (mapping->inode && (uint32_t)mapping->inode == (uint32_t)place->inode)
		return has_name || makedev(mapping->major, mapping->minor) == place->device;
	return has_name && stat(mapping->path, &file) == 0 && file.st_dev == place->device &&
	       file.st_ino == place->inode;
}

/* Its address in the mapping, or 0 if it is not there. */
static inline uint64_t code_place_address(const struct code_place *place,
					  const struct mapped_code *mapping)
{
	uint64_t distance = place->offset - mapping->offset;

	return *place->file_name && distance < mapping->size &&
			       code_place_is_in_file(place, mapping)
		       ? mapping->start + distance
		       : 0;
}
