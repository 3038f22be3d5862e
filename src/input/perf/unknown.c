#include "input/perf/unknown.h"

#include <inttypes.h>

#include "base/text.h"
#include "input/opening.h"

#define NEWER "that hwtrace does not know, perhaps of a perf newer than 7.3"

void perf_unknown_note_record(struct perf_file *file, uint32_t type)
{
	struct unknown_records *unknown = &file->unknown;

	unknown->count++;
	for (size_t i = 0; i < unknown->type_count; i++)
		if (unknown->types[i] == type)
			return;
	if (unknown->type_count < ARRAY_SIZE(unknown->types))
		unknown->types[unknown->type_count++] = type;
	else
		unknown->has_more_types = true;
}

static void list_number(struct text *list, uint32_t number)
{
	text_printf(list, "%s%" PRIu32, list->size ? ", " : "", number);
}

/* Consumes the list, and is silent if that is empty. */
static struct hwt_error *warn_of_list(struct recording *recording, const char *what,
				      struct text *list)
{
	struct hwt_error *error = list->failed ? error_no_memory() : NULL;
	if (!error && list->size)
		error = opening_warn(recording, "skipped %s " NEWER ": %.*s", what, (int)list->size,
				     list->data);
	text_free(list);
	return error;
}

static struct hwt_error *warn_of_records(struct recording *recording)
{
	const struct unknown_records *unknown = &recording->perf_file->unknown;
	struct text list = {0};

	for (size_t i = 0; i < unknown->type_count; i++)
		list_number(&list, unknown->types[i]);
	if (unknown->count)
		text_printf(&list, "%s (%" PRIu64 " record%s)",
			    unknown->has_more_types ? " and more" : "", unknown->count,
			    unknown->count == 1 ? "" : "s");
	return warn_of_list(recording, "types of record", &list);
}

static struct hwt_error *warn_of_sections(struct recording *recording)
{
	struct text list = {0};

	for (uint32_t feature = FEATURE_LAST + 1; feature < FEATURE_FIRST_PRIVATE; feature++)
		if (recording->perf_file->features[feature].size)
			list_number(&list, feature);
	return warn_of_list(recording, "header sections", &list);
}

static struct hwt_error *warn_of_fields(struct recording *recording)
{
	vector_for_each(event, &recording->events) {
		const struct perf_event_attr *attr = &event->attr;
		if (!record_knows_samples_of(event))
			return opening_warn(
				recording,
				"the samples of %s have fields " NEWER ", and can be misread "
				"(sample_type %#" PRIx64 ", read_format %#" PRIx64
				", branch_sample_type %#" PRIx64 ")",
				event->name, (uint64_t)attr->sample_type,
				(uint64_t)attr->read_format, (uint64_t)attr->branch_sample_type);
	}
	return NULL;
}

struct hwt_error *perf_unknown_warn(struct recording *recording)
{
	struct hwt_error *error = warn_of_records(recording);
	if (!error)
		error = warn_of_sections(recording);
	return error ? error : warn_of_fields(recording);
}
