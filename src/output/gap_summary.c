#include "output/gap_summary.h"

#include <inttypes.h>

#include "code/image_set.h"
#include "code/locate.h"
#include "code/stand_in_id.h"
#include "output/plain_text.h"

#define MOST_ABSENT_LINES 24

static const struct outcome {
	const char *key, *words;
} outcomes[] = {
	[IMAGE_UNSOUGHT] = {"not_found", "not found"},
	[IMAGE_FOUND] = {"no_instruction", "found, but has no instruction where the trace leads"},
	[IMAGE_NOT_FOUND] = {"not_found", "not found"},
	[IMAGE_UNREADABLE] = {"unreadable", "cannot be read"},
	[IMAGE_WRONG_BUILD_ID] = {"wrong_build_id", "has another build id, so it is not used"},
	[IMAGE_WITHOUT_FILE] = {"no_file", "code that was made at run time"},
};

static const struct outcome unmapped = {"unmapped", "nothing was mapped there"};

static struct image_report report_of(const struct code_gap *gap)
{
	return gap->image ? image_report(gap->image) : (struct image_report){0};
}

static const struct outcome *outcome_of(const struct code_gap *gap)
{
	return gap->image ? &outcomes[report_of(gap).state] : &unmapped;
}

static const char *remedy_for_file(const struct image *image)
{
	if (!image->build_id.size)
		return "--symfs DIR, with the recording machine's file under DIR";
	if (image->kind == IMAGE_VDSO)
		return "--buildid-dir DIR, with a copy of the recording machine's ~/.debug";
	if (image->search.archive || is_stand_in_id(&image->build_id))
		return "--symfs DIR or --buildid-dir DIR, with the recording machine's file under DIR";
	return "--symfs DIR, --buildid-dir DIR, or a debuginfod server in DEBUGINFOD_URLS";
}

static const char *remedy_for(const struct code_gap *gap)
{
	if (!gap->image && gap->lowest_ip >= KERNEL_HALF)
		return "record with --kcore, or --image for a raw trace";
	if (!gap->image)
		return "a recording with these addresses' mappings, or --image for a raw trace";

	switch (gap->image->kind) {
	case IMAGE_KERNEL:
		return "-k VMLINUX, or record with --kcore";
	case IMAGE_MODULE:
		return "--symfs DIR or --buildid-dir DIR with the module, or record with --kcore";
	case IMAGE_GENERATED:
		return "record with --kcore";
	case IMAGE_PLACED:
		return "an image of the code that ran, at the address where it ran";
	case IMAGE_FILE:
	case IMAGE_VDSO:
		return remedy_for_file(gap->image);
	default:
		return "have the program write a jitdump, as with node --perf-prof";
	}
}

/* A JIT's list of symbols can be there, but it holds no code. */
static bool is_worth_naming(const struct code_gap *gap)
{
	return gap->image && gap->image->kind != IMAGE_ANONYMOUS;
}

static void write_path(const struct image *image, const char *path, struct text *text)
{
	struct text place = {0};

	locate_describe(&image->search, path, &place);
	plain_text_append(text, place.failed ? path : place.data);
	text_free(&place);
}

static void write_places(const struct code_gap *gap, struct text *text)
{
	struct image_report report = report_of(gap);

	for (size_t i = 0; is_worth_naming(gap) && i < report.attempt_count; i++) {
		enum image_state outcome = report.attempts[i].outcome;
		text_printf(text, "    %-10s", i ? "" : "looked at");
		write_path(gap->image, report.attempts[i].path, text);
		if (outcome != IMAGE_NOT_FOUND)
			text_printf(text, " (%s)",
				    outcome == IMAGE_FOUND ? "used" : outcomes[outcome].words);
		text_puts(text, "\n");
	}
}

static void write_cost(const struct code_gap *gap, struct text *text)
{
	text_printf(text, "    cost      %" PRIu64 " visit%s", gap->visits,
		    gap->visits == 1 ? "" : "s");
	if (gap->ns)
		text_printf(text, " and %" PRIu64 ".%03" PRIu64 " us", gap->ns / 1000,
			    gap->ns % 1000);
	text_printf(text, ", at 0x%" PRIx64, gap->lowest_ip);
	if (gap->highest_ip != gap->lowest_ip)
		text_printf(text, " to 0x%" PRIx64, gap->highest_ip);
	text_puts(text, "\n");
}

static const char *name_of(const struct code_gap *gap)
{
	const char *name = gap->image ? image_name(gap->image) : "";
	return *name ? name : "[unknown]";
}

static void write_code(const struct code_gap *gap, struct text *text)
{
	text_puts(text, "  ");
	plain_text_append(text, name_of(gap));
	text_printf(text, ": %s\n", outcome_of(gap)->words);
	if (gap->image && gap->image->build_id.size)
		text_printf(text, "    build id  %s\n",
			    build_id_text(&gap->image->build_id).digits);
	write_cost(gap, text);
	write_places(gap, text);
	text_printf(text, "    to mend   %s\n", remedy_for(gap));
}

static void write_absent(const struct gaps *gaps, struct text *text)
{
	size_t shown = MIN(gaps->absent.count, MOST_ABSENT_LINES);

	if (shown)
		text_puts(text, "  also absent, and perhaps entered while the path was lost:\n");
	for (size_t i = 0; i < shown; i++) {
		const struct image *image = gaps->absent.items[i];
		text_puts(text, "    ");
		plain_text_append(text, image->name);
		if (image->build_id.size)
			text_printf(text, ", build id %s", build_id_text(&image->build_id).digits);
		text_puts(text, "\n");
	}
	if (shown < gaps->absent.count)
		text_printf(text, "    and %zu more (stat --json lists them)\n",
			    gaps->absent.count - shown);
}

static void write_count(struct text *text, const char *name, uint64_t count, const char *note)
{
	if (count)
		text_printf(text, "  %s: %" PRIu64 "%s\n", name, count, note);
}

void gap_summary_text(const struct gaps *gaps, struct text *text)
{
	const struct gap_counts *counts = &gaps->counts;

	write_count(text, "hardware overflows", counts->overflows,
		    " (trace less, as with record --filter)");
	write_count(text, "trace buffers that filled up", counts->truncations,
		    " (record with a larger -m ,SIZE)");
	write_count(text, "sideband records lost", counts->lost_records,
		    " (record with a larger -m SIZE)");
	write_count(text, "damaged packets, or trace that contradicts the code", counts->damaged,
		    " (script --itrace=e lists them)");
	write_count(text, "visits to missing code", counts->missing_code, "");
	vector_for_each(gap, &gaps->code)
		write_code(*gap, text);
	write_absent(gaps, text);
}

static void write_wrong_file(const struct image *image, const char *path, const char *role,
			     struct text *text)
{
	text_puts(text, "hwtrace: warning: ");
	write_path(image, path, text);
	text_printf(text, " is of another build, so it is not used for the %s of ", role);
	plain_text_append(text, image->name);
	if (image->build_id.size)
		text_printf(text, ", build id %s", build_id_text(&image->build_id).digits);
	text_puts(text, "\n");
}

void gap_summary_wrong_files(const struct gaps *gaps, const struct history *history,
			     struct text *text)
{
	struct image *image;

	for (size_t i = 0; (image = history_image(history, i)); i++) {
		struct image_report report = image_report(image);
		if (report.wrong_binary && !table_get(&gaps->code_by_image, (uintptr_t)image, 0))
			write_wrong_file(image, report.wrong_binary, "symbols", text);
		if (report.wrong_debug_file)
			write_wrong_file(image, report.wrong_debug_file, "debug information", text);
	}
}

static json_t *count_json(uint64_t value)
{
	return json_integer((json_int_t)MIN(value, INT64_MAX));
}

/* As text, since a kernel's addresses are too large for many readers of JSON. */
static json_t *address_json(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

/* Takes both over. NULL if either is, or if memory runs out. */
static json_t *appended(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return array;
	json_decref(array);
	return NULL;
}

static json_t *path_json(const struct image *image, const char *path)
{
	struct text place = {0};

	locate_describe(&image->search, path, &place);
	json_t *json = place.failed ? NULL : plain_text_json(place.data);
	text_free(&place);
	return json;
}

static json_t *id_json(const struct image *image)
{
	return image && image->build_id.size ? json_string(build_id_text(&image->build_id).digits)
					     : json_null();
}

static json_t *places_json(const struct code_gap *gap)
{
	struct image_report report = report_of(gap);
	json_t *places = json_array();

	for (size_t i = 0; is_worth_naming(gap) && i < report.attempt_count; i++) {
		const struct image_attempt *attempt = &report.attempts[i];
		places = appended(places,
				  json_pack("{so ss}", "path", path_json(gap->image, attempt->path),
					    "state", outcomes[attempt->outcome].key));
	}
	return places;
}

static json_t *code_json(const struct code_gap *gap)
{
	struct image *image = gap->image;

	return json_pack("{so so ss so so so so so ss}", "name",
			 image ? plain_text_json(name_of(gap)) : json_null(), "build_id",
			 id_json(image), "state", outcome_of(gap)->key, "visits",
			 count_json(gap->visits), "ns", count_json(gap->ns), "lowest_ip",
			 address_json(gap->lowest_ip), "highest_ip", address_json(gap->highest_ip),
			 "looked_at", places_json(gap), "remedy", remedy_for(gap));
}

json_t *gap_summary_json(const struct gaps *gaps)
{
	json_t *code = json_array();

	vector_for_each(gap, &gaps->code)
		code = appended(code, code_json(*gap));
	return code;
}

json_t *gap_summary_absent_json(const struct gaps *gaps)
{
	json_t *absent = json_array();

	vector_for_each(image, &gaps->absent)
		absent = appended(absent,
				  json_pack("{so so}", "name", plain_text_json((*image)->name),
					    "build_id", id_json(*image)));
	return absent;
}
