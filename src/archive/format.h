/* The layout of an archive, a tar file under Zstandard. docs/formats.md describes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "input/recording.h"

#define ARCHIVE_VERSION 1
/* The first member. It begins with the signature and the version. */
#define ARCHIVE_MANIFEST "manifest"
#define ARCHIVE_SIGNATURE "hwtrace archive "
/* A file, or a folder of them. */
#define ARCHIVE_RECORDING "perf.data"
/* Laid out as a --symfs, with its cache of binaries by build id. */
#define ARCHIVE_ROOT "root"
#define ARCHIVE_CACHE ARCHIVE_ROOT "/.debug"
#define ARCHIVE_KALLSYMS "kallsyms"
#define ARCHIVE_KCORE "kcore"
#define ARCHIVE_MODULES "modules"
#define ARCHIVE_VMLINUX "vmlinux"

#define TAR_BLOCK 512
#define TAR_FILE '0'
#define TAR_FOLDER '5'
/* GNU's: the contents are the name of the next member. */
#define TAR_LONG_NAME 'L'

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8];
	char type;
	char link[100], magic[8], user[32], group[32], major[8], minor[8], prefix[155], unused[12];
};

uint32_t tar_checksum(const struct tar_header *header);

static inline uint64_t tar_padding(uint64_t size)
{
	return -size % TAR_BLOCK;
}

/* Whether a name stays below the folder that it is taken from. */
bool archive_name_is_safe(const char *name);

/* Refuses a recording that maps a path which, taken from the archive's root, leads out of it. */
MUST_CHECK struct hwt_error *archive_check_mappings(const struct recording *recording);
