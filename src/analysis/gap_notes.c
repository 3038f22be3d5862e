#include "analysis/gap_notes.h"

#include "base/digest.h"
#include "base/text.h"
#include "image/image_set.h"
#include "image/locate/locate.h"
#include "image/locate/stand_in_id.h"

static const char *copy_string(struct arena *arena, const char *string)
{
	return arena_string(arena, string, strlen(string));
}

static bool copy_attempts(struct arena *arena, struct image_report *report)
{
	if (!report->attempt_count)
		return true;

	struct image_attempt *copies = arena_alloc(arena, report->attempt_count * sizeof(*copies));
	for (size_t i = 0; copies && i < report->attempt_count; i++) {
		copies[i] = report->attempts[i];
		if (!(copies[i].path = copy_string(arena, copies[i].path)))
			return false;
	}
	report->attempts = copies;
	return copies != NULL;
}

/* NULL when memory runs out. */
static struct gap_note *copy_note(struct arena *arena, const struct gap_note *note)
{
	struct gap_note *copy = arena_alloc(arena, sizeof(*copy));
	if (!copy)
		return NULL;

	*copy = *note;
	if (note->name && !(copy->name = copy_string(arena, note->name)))
		return NULL;
	copy->remedy = copy_string(arena, note->remedy);
	return copy->remedy && copy_attempts(arena, &copy->report) ? copy : NULL;
}

static uint64_t digest_file(const char *name, const struct build_id *id)
{
	return digest_bytes(digest_string(DIGEST_START, name), id->bytes, id->size);
}

bool gap_notes_put(struct gap_notes *notes, const struct gap_note *note)
{
	uint64_t file = digest_file(note->name, &note->build_id);
	struct gap_note *sum = table_get(&notes->by_digest, file, note->report.state);

	if (!sum) {
		sum = copy_note(&notes->arena, note);
		return sum && vector_push(&notes->code, sum) &&
		       table_put(&notes->by_digest, file, note->report.state, sum) &&
		       table_put(&notes->entered, file, 0, sum);
	}
	/* Where nothing was mapped, the remedy goes by the lowest address. */
	if (note->lowest_ip < sum->lowest_ip && strcmp(sum->remedy, note->remedy) != 0 &&
	    !(sum->remedy = copy_string(&notes->arena, note->remedy)))
		return false;
	sum->visits = add_saturating(sum->visits, note->visits);
	sum->ns = add_saturating(sum->ns, note->ns);
	sum->lowest_ip = MIN(sum->lowest_ip, note->lowest_ip);
	sum->highest_ip = MAX(sum->highest_ip, note->highest_ip);
	return true;
}

bool gap_notes_put_absent(struct gap_notes *notes, struct absent_file file)
{
	uint64_t digest = digest_file(file.name, &file.build_id);
	if (table_get(&notes->listed, digest, 0))
		return true;

	file.name = copy_string(&notes->arena, file.name);
	return file.name && vector_push(&notes->absent, file) &&
	       table_put(&notes->listed, digest, 0, (char *)file.name);
}

bool gap_notes_add(struct gap_notes *sum, const struct gap_notes *more)
{
	gap_counts_add(&sum->counts, &more->counts);
	vector_for_each(note, &more->code)
		if (!gap_notes_put(sum, *note))
			return false;
	vector_for_each(file, &more->absent)
		if (!gap_notes_put_absent(sum, *file))
			return false;
	return true;
}

static const char *remedy_for_file(const struct image *image)
{
	if (!image->build_id.size && !strcmp(image->name, "[vdso]"))
		return "run hwtrace archive under the kernel that recorded, and decode the archive";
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

static struct gap_note note_of(const struct code_gap *gap)
{
	struct gap_note note = {.report.state = IMAGE_NOT_FOUND,
				.remedy = remedy_for(gap),
				.visits = gap->visits,
				.ns = gap->ns,
				.lowest_ip = gap->lowest_ip,
				.highest_ip = gap->highest_ip};
	if (!gap->image)
		return note;

	note.name = *image_name(gap->image) ? image_name(gap->image) : "[unknown]";
	note.build_id = gap->image->build_id;
	note.report = image_report(gap->image);
	if (note.report.state == IMAGE_UNSOUGHT)
		note.report.state = IMAGE_NOT_FOUND;
	/* A JIT's list of symbols can be there, but it holds no code. */
	if (gap->image->kind == IMAGE_ANONYMOUS)
		note.report.attempt_count = 0;
	return note;
}

/* Names what came out of an archive by that, and not by where it was unpacked. */
static bool describe_attempts(const struct image *image, struct image_report *report,
			      struct arena *scratch)
{
	struct image_attempt *attempts =
		arena_alloc(scratch, report->attempt_count * sizeof(*attempts));
	if (!attempts)
		return false;

	for (size_t i = 0; i < report->attempt_count; i++) {
		struct text place = {0};
		locate_describe(&image->search, report->attempts[i].path, &place);
		attempts[i] = report->attempts[i];
		attempts[i].path = place.failed ? NULL : copy_string(scratch, place.data);
		text_free(&place);
		if (!attempts[i].path)
			return false;
	}
	report->attempts = attempts;
	return true;
}

static bool take_gap(struct gap_notes *notes, const struct code_gap *gap)
{
	struct gap_note note = note_of(gap);
	struct arena scratch = {0};
	bool is_taken = (!note.report.attempt_count ||
			 describe_attempts(gap->image, &note.report, &scratch)) &&
			gap_notes_put(notes, &note);

	arena_free(&scratch);
	return is_taken;
}

bool gap_notes_take(struct gap_notes *notes, const struct gaps *gaps)
{
	gap_counts_add(&notes->counts, &gaps->counts);
	vector_for_each(gap, &gaps->code)
		if (!take_gap(notes, *gap))
			return false;
	vector_for_each(image, &gaps->absent)
		if (!gap_notes_put_absent(notes,
					  (struct absent_file){(*image)->name, (*image)->build_id}))
			return false;
	return true;
}

static int compare_identities(const struct gap_note *a, const struct gap_note *b)
{
	int order = strcmp(a->name ? a->name : "", b->name ? b->name : "");

	if (!order)
		order = strcmp(build_id_text(&a->build_id).digits,
			       build_id_text(&b->build_id).digits);
	return order ? order : COMPARE(a->report.state, b->report.state);
}

static int compare_costs(const void *left, const void *right)
{
	const struct gap_note *a = *(struct gap_note *const *)left;
	const struct gap_note *b = *(struct gap_note *const *)right;

	if (a->ns != b->ns)
		return COMPARE(b->ns, a->ns);
	if (a->visits != b->visits)
		return COMPARE(b->visits, a->visits);
	if (a->lowest_ip != b->lowest_ip)
		return COMPARE(a->lowest_ip, b->lowest_ip);
	return compare_identities(a, b);
}

void gap_notes_settle(struct gap_notes *notes)
{
	size_t kept = 0;

	vector_for_each(file, &notes->absent)
		if (!table_get(&notes->entered, digest_file(file->name, &file->build_id), 0))
			notes->absent.items[kept++] = *file;
	notes->absent.count = kept;
	vector_sort(&notes->code, compare_costs);
}

void gap_notes_free(struct gap_notes *notes)
{
	vector_free(&notes->code);
	vector_free(&notes->absent);
	table_free(&notes->by_digest);
	table_free(&notes->listed);
	table_free(&notes->entered);
	arena_free(&notes->arena);
}
