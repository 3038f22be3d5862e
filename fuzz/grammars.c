/* What users write in options, and the files that `merge` reads. The first byte picks which. */
#include <limits.h>

#include "base/digest.h"
#include "base/text.h"
#include "cli.h"
#include "common.h"
#include "decode/selection.h"
#include "input/perf/event_name.h"
#include "perf/itrace.h"
#include "perf/script/fields.h"
#include "record/capture.h"
#include "record/event_spec.h"
#include "record/filter.h"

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

/* With room for no filter, the text is parsed but no file's symbols are read. */
static void parse_filters(const char *text)
{
	struct address_filters filters;

	fuzz_passed(address_filters_resolve(text, NULL, 0, &filters));
	address_filters_free(&filters);
}

static void check_event(const struct event_list *list, const struct event_spec *spec)
{
	struct event_code code;

	if (!*spec->text || spec->leader > (size_t)(spec - list->specs.items) ||
	    list->specs.items[spec->leader].leader != spec->leader)
		abort();
	vector_for_each(term, &spec->terms)
		if (!event_spec_term(spec, term->name))
			abort();
	if (!event_name_parse(spec->base, &code))
		return;

	/* The name that is printed for an event reads as the same event. */
	struct perf_event_attr attr = {
		.type = code.type, .config = code.config, .exclude_guest = 1};
	struct event_name name = event_name_of(&attr);
	if (event_name_parse(name.text, &code) &&
	    (code.type != attr.type || code.config != attr.config))
		abort();
}

static void parse_event(const char *text)
{
	struct event_list list = {0};
	const struct event_spec *trace;

	if (fuzz_passed(event_list_add(&list, text))) {
		vector_for_each(spec, &list.specs)
			check_event(&list, spec);
		fuzz_passed(event_list_add_filter(&list, text));
		fuzz_passed(event_list_find_trace(&list, &trace));
	}
	event_list_free(&list);
}

static void parse_trigger(const char *text)
{
	struct function_spec spec;

	if (fuzz_passed(function_spec_parse(text, &spec)) &&
	    (!*spec.name || (spec.file && !*spec.file) || (spec.least_ns && !spec.is_timed)))
		abort();
	function_spec_free(&spec);
}

static void parse_delay(const char *text)
{
	struct delay delay;

	if (fuzz_passed(delay_parse(text, &delay)) && delay.switches.count > 1 &&
	    (delay.switches.count % 2 || delay.switches.items[0] >= *vector_last(&delay.switches)))
		abort();
	vector_free(&delay.switches);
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

static void merge(struct bytes file)
{
	static const char *const formats[] = {"--json",	       "--format=stat", "--format=counts",
					      "--format=bolt", "--format=llvm", "--format=autofdo",
					      "--strict"};
	char path[PATH_MAX];

	fuzz_write("counts", file);
	fuzz_path(path, "counts");
	FUZZ_RUN(merge_command, path, "-o-");
	FUZZ_RUN(merge_command, path, path, formats[file.size % ARRAY_SIZE(formats)]);
}

/* No mutation would get past a counts file's checksum, so the input goes without. */
static void merge_with_checksum(struct bytes body)
{
	uint64_t checksum = htole64(digest_bytes(DIGEST_START, body.data, body.size));
	struct text file = {0};

	text_append(&file, (const char *)body.data, body.size);
	text_append(&file, (const char *)&checksum, sizeof(checksum));
	merge((struct bytes){(const uint8_t *)file.data, file.size});
	text_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		char letter;
		void (*parse)(const char *text);
	} grammars[] = {
		{'i', parse_itrace}, {'t', parse_time}, {'f', parse_filters}, {'e', parse_event},
		{'F', parse_fields}, {'C', parse_ids},	{'T', parse_trigger}, {'D', parse_delay},
	};

	struct reader input = reader_of((struct bytes){data, size});
	char letter = (char)read_u8(&input);
	struct bytes rest = read_bytes(&input, input.left);

	if (letter == 'm')
		merge(rest);
	if (letter == 'c')
		merge_with_checksum(rest);
	for (size_t i = 0; i < ARRAY_SIZE(grammars); i++)
		if (grammars[i].letter == letter) {
			char *text = fuzz_string(rest);
			grammars[i].parse(text);
			free(text);
		}
	return 0;
}
