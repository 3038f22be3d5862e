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
/* In its place: the folder of a snapshot, as input/snapshot/packed.h describes it. */
#define ARCHIVE_SNAPSHOT "snapshot"
/* Laid out as a --symfs, with its cache of binaries by build id. */
#define ARCHIVE_ROOT "root"
#define ARCHIVE_CACHE ARCHIVE_ROOT "/.debug"
#define ARCHIVE_KALLSYMS "kallsyms"
#define ARCHIVE_KCORE "kcore"
#define ARCHIVE_MODULES "modules"
#define ARCHIVE_VMLINUX "vmlinux"

/* Whether a name stays below the folder that it is taken from. */
bool archive_name_is_safe(const char *name);

/* Refuses a recording that maps a path which, taken from the archive's root, leads out of it. */
MUST_CHECK struct hwt_error *archive_check_mappings(const struct recording *recording);
