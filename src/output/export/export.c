#include "output/export/export.h"

#include "output/counts/file.h"
#include "output/export/folded.h"
#include "output/export/profile/export.h"
#include "output/export/timeline_formats.h"

static const struct export_format formats[] = {
	{"perfetto", "a timeline for the Perfetto UI", EXPORT_MIN_DURATION | EXPORT_MAX_DEPTH,
	 perfetto_export},
	{"sqlite", "a database of threads, symbols, calls and gaps",
	 EXPORT_MIN_DURATION | EXPORT_MAX_DEPTH, sqlite_export},
	{"folded", "stacks for flame graph tools and speedscope", EXPORT_WEIGHT | EXPORT_MAX_DEPTH,
	 folded_write},
	{"bolt", "branch counts for perf2bolt --pa", EXPORT_BINARY | EXPORT_SHARD, export_bolt},
	{"llvm", "counts for llvm-profgen --unsymbolized-profile", EXPORT_BINARY | EXPORT_SHARD,
	 export_llvm},
	{"autofdo", "counts for create_gcov --profiler=text", EXPORT_BINARY | EXPORT_SHARD,
	 export_autofdo},
	{"lcov", "line, function and branch coverage", EXPORT_BINARY | EXPORT_SHARD, export_lcov},
	{"counts", "statistics and all profiles, for hwtrace merge", EXPORT_SHARD, export_counts},
};

const struct export_format *export_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) && formats[index].name ? &formats[index] : NULL;
}
