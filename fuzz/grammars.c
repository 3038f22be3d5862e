/* What users write in options. The first byte picks the grammar. */
#include "common.h"
#include "flow/itrace.h"
#include "flow/selection.h"
#include "flow/window.h"
#include "output/script/fields.h"
#include "record/event_spec.h"
#include "record/filter_syntax.h"

static void parse_itrace(const char *text)
{
	struct itrace itrace = {0};
	fuzz_passed(itrace_parse(text, &itrace));
}

static void parse_time_within(const char *text, struct window whole, uint64_t origin)
{
	windows_t windows = {0};

	if (fuzz_passed(windows_parse(text, whole, origin, &windows)))
		for (size_t i = 0; i < windows.count; i++)
			if (windows.items[i].first > windows.items[i].last ||
			    (i && windows.items[i - 1].last >= windows.items[i].first))
				abort();
	vector_free(&windows);
}

static void parse_time(const char *text)
{
	parse_time_within(text, (struct window){1000000000, 3000000000}, 0);
	parse_time_within(text, (struct window){7, 7}, 7);
	parse_time_within(text, (struct window){0, UINT64_MAX}, UINT64_MAX / 2);
}

static void parse_filters(const char *text)
{
	struct arena strings = {0};
	written_filters_t filters = {0};

	fuzz_passed(filters_parse(text, &strings, &filters));
	vector_free(&filters);
	arena_free(&strings);
}

static void parse_event(const char *text)
{
	struct event_spec spec = {0};

	if (fuzz_passed(event_spec_parse(text, &spec)))
		vector_for_each(term, &spec.terms)
			if (!event_spec_term(&spec, term->name))
				abort();
	event_spec_free(&spec);
}

static void parse_fields(const char *text)
{
	struct fields fields = fields_default();

	if (fuzz_passed(fields_parse(text, &fields)))
		for (size_t i = 0; i < CLASS_COUNT; i++)
			fuzz_passed(fields_fit(&fields.classes[i], PERF_SAMPLE_IP, "event"));
}

static void parse_ids(const char *text)
{
	struct selection selection = {0};

	fuzz_passed(id_list_parse(text, &selection.cpus));
	selection_free(&selection);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		char letter;
		void (*parse)(const char *text);
	} grammars[] = {
		{'i', parse_itrace}, {'t', parse_time},	  {'f', parse_filters},
		{'e', parse_event},  {'F', parse_fields}, {'C', parse_ids},
	};

	for (size_t i = 0; size && i < ARRAY_SIZE(grammars); i++)
		if (grammars[i].letter == (char)data[0]) {
			char *text = fuzz_string((struct bytes){data + 1, size - 1});
			grammars[i].parse(text);
			free(text);
		}
	return 0;
}
