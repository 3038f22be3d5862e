#include "input/archive/format.h"

#include <string.h>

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

static bool climbs_above_root(const char *path)
{
	long depth = 0;
	while (*path && depth >= 0) {
		size_t length = strcspn(path, "/");
		if (length == 2 && !strncmp(path, "..", length))
			depth--;
		else if (length > 1 || (length && *path != '.'))
			depth++;
		path += length + (path[length] == '/');
	}
	return depth < 0;
}

struct hwt_error *archive_check_mappings(const struct recording *recording)
{
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		uint32_t type = recording_record_type(recording, i);
		if (type != PERF_RECORD_MMAP && type != PERF_RECORD_MMAP2)
			continue;
		struct record record;
		recording_record(recording, i, &record);
		if (climbs_above_root(record.mmap.path))
			return error_new(HWT_ERROR_FORMAT,
					 "the recording maps %s, which leads out of the archive",
					 record.mmap.path);
	}
	return NULL;
}
