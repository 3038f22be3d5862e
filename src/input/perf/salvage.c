#include "input/perf/salvage.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "input/opening.h"

/* A killed `perf record --threads` can leave hundreds of cut files. */
enum {
	MAX_CLAUSES = 4
};

struct hwt_error *perf_losses_add(struct recording *recording, const char *format, ...)
{
	struct perf_file *file = recording->perf_file;
	recording->is_partial = true;
	if (file->loss_count++ >= MAX_CLAUSES)
		return NULL;

	char clause[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(clause, sizeof(clause), format, arguments);
	va_end(arguments);
	file->losses = file->losses
			       ? opening_format(recording, "%s. Also, %s", file->losses, clause)
			       : opening_format(recording, "%s", clause);
	return file->losses ? NULL : error_no_memory();
}

static const char *name_of(const struct perf_part *part)
{
	return part->name ? part->name : "the file";
}

static struct hwt_error *add_damage(struct recording *recording, const struct perf_walk *walk)
{
	const struct walk_damage *damage = &walk->damage;
	if (!damage->places)
		return NULL;
	return perf_losses_add(recording,
			       "%s is damaged at offset %#" PRIx64 "%s; %" PRIu64
			       " bytes of records are skipped",
			       name_of(walk->part), damage->first_offset,
			       damage->places > 1 ? " and later" : "", damage->skipped_bytes);
}

static struct hwt_error *add_early_end(struct recording *recording, const struct perf_walk *walk)
{
	const struct perf_part *part = walk->part;
	if (part->incomplete && recording->perf_file->features[FEATURE_VERSION].size)
		return perf_losses_add(
			recording,
			"the recording is partial, as its recorder was killed or still "
			"runs; it is read up to offset %#" PRIx64,
			part->offset + walk->position);
	if (part->incomplete)
		return perf_losses_add(recording,
				       "the file %s; it is read up to offset %#" PRIx64
				       ", and later records, the build ids and the description of "
				       "the machine are gone",
				       part->incomplete, part->offset + walk->position);
	if (walk->end != WALK_WHOLE)
		return perf_losses_add(
			recording, "%s is %s at offset %#" PRIx64 "; later records are gone",
			name_of(part),
			walk->end == WALK_CUT ? "cut short in the record" : "damaged",
			walk->end_offset);
	if (part->is_unpacked_in_part ||
	    (walk->unpacked_position == part->unpacked.size && !walk->has_cut_unpacked))
		return NULL;
	return perf_losses_add(recording,
			       "the last bytes that %s has compressed are not whole records",
			       name_of(part));
}

struct hwt_error *perf_losses_of_walk(struct recording *recording, const struct perf_walk *walk)
{
	struct hwt_error *error = add_damage(recording, walk);
	return error ? error : add_early_end(recording, walk);
}

struct hwt_error *perf_losses_of_recorder(struct recording *recording)
{
	const char *version = recording->origin.recorder_version;

	if (!version || !strstr(version, PERF_ENDED_EARLY_NOTE))
		return NULL;
	return perf_losses_add(recording, "the recording ends early, as the recorder could "
					  "write no more; later records are gone");
}

struct hwt_error *perf_losses_warn(struct recording *recording)
{
	const struct perf_file *file = recording->perf_file;

	if (!recording->is_partial)
		return NULL;
	return opening_warn(recording, "%s%s", file->losses,
			    file->loss_count > MAX_CLAUSES ? ". There is more of the kind" : "");
}
