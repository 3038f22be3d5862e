/* lcov's tracefile: a record for each source file. */
#include "output/export/profile/writers.h"

#include <inttypes.h>

#include "analysis/profile/coverage.h"

/* Consecutive items of the coverage. */
struct slice {
	const struct covered *begin, *end;
};

/* The format has no escapes, so what would break it becomes '?'. */
static void write_name(struct text *out, const char *name, const char *separators)
{
	for (; *name; name++) {
		bool breaks =
			(unsigned char)*name < ' ' || *name == 0x7f || strchr(separators, *name);
		text_append(out, breaks ? "?" : name, 1);
	}
}

/* A name must be unique in its file, so overloads and lambdas get their line number too. */
static void write_function_name(struct text *out, struct slice all, const struct covered *item)
{
	write_name(out, item->name, ",");
	if ((item > all.begin && !strcmp(item[-1].name, item->name)) ||
	    (item + 1 < all.end && !strcmp(item[1].name, item->name)))
		text_printf(out, ":%" PRIu32, item->source.line);
	text_puts(out, "\n");
}

static void write_functions(struct slice functions, struct text *out)
{
	size_t hit = 0;

	for (const struct covered *item = functions.begin; item < functions.end; item++) {
		text_printf(out, "FN:%" PRIu32 ",", item->source.line);
		write_function_name(out, functions, item);
	}
	for (const struct covered *item = functions.begin; item < functions.end; item++) {
		text_printf(out, "FNDA:%" PRIu64 ",", item->count);
		write_function_name(out, functions, item);
		hit += item->count > 0;
	}
	text_printf(out, "FNF:%td\nFNH:%zu\n", functions.end - functions.begin, hit);
}

static void write_branches(struct slice branches, struct text *out)
{
	size_t hit = 0, in_line = 0;

	for (const struct covered *item = branches.begin; item < branches.end; item++) {
		bool same_line = item > branches.begin && item[-1].source.line == item->source.line;
		in_line = same_line ? in_line + 1 : 0;
		for (int way = 0; way < 2; way++) {
			text_printf(out, "BRDA:%" PRIu32 ",%zu,%d,", item->source.line, in_line,
				    way);
			if (item->count || item->ways[way])
				text_printf(out, "%" PRIu64 "\n", item->ways[way]);
			else
				text_puts(out, "-\n");
			hit += item->ways[way] > 0;
		}
	}
	text_printf(out, "BRF:%td\nBRH:%zu\n", 2 * (branches.end - branches.begin), hit);
}

static void write_lines(struct slice lines, struct text *out)
{
	size_t hit = 0;

	for (const struct covered *item = lines.begin; item < lines.end; item++) {
		text_printf(out, "DA:%" PRIu32 ",%" PRIu64 "\n", item->source.line, item->count);
		hit += item->count > 0;
	}
	text_printf(out, "LF:%td\nLH:%zu\n", lines.end - lines.begin, hit);
}

/* Takes the items of one file and kind off the front. */
static struct slice take(struct slice *rest, const char *file, enum covered_kind kind)
{
	const struct covered *begin = rest->begin;

	while (rest->begin < rest->end && rest->begin->kind == kind &&
	       !strcmp(rest->begin->source.file, file))
		rest->begin++;
	return (struct slice){begin, rest->begin};
}

static void write_files(struct slice rest, struct text *out)
{
	while (rest.begin < rest.end) {
		const char *file = rest.begin->source.file;
		text_puts(out, "TN:\nSF:");
		write_name(out, file, "");
		text_puts(out, "\n");
		write_functions(take(&rest, file, COVERED_FUNCTION), out);
		write_branches(take(&rest, file, COVERED_BRANCH), out);
		write_lines(take(&rest, file, COVERED_LINE), out);
		text_puts(out, "end_of_record\n");
	}
}

struct hwt_error *profile_write_lcov(const struct profile *profile,
				     const struct binary_file *binary, struct text *out)
{
	struct coverage coverage;
	struct hwt_error *error = coverage_measure(&coverage, profile, binary);

	if (!error)
		write_files((struct slice){coverage.items.items, vector_last(&coverage.items) + 1},
			    out);
	coverage_free(&coverage);
	return error;
}
