#include "analysis/profile/line_counts.h"

#include <string.h>

static int compare_places(const void *left, const void *right)
{
	const struct line_count *a = left, *b = right;
	int order = strcmp(a->source.file, b->source.file);

	if (!order)
		order = COMPARE(a->source.line, b->source.line);
	return order ? order : strcmp(a->binary, b->binary);
}

static void add_up(struct line_count *sum, const struct line_count *more)
{
	sum->instructions += more->instructions;
	sum->amount += more->amount;
}

static bool add_count(struct line_counts *counts, struct line_count count)
{
	if (!counts->all.count || compare_places(vector_last(&counts->all), &count))
		return vector_push(&counts->all, count);
	add_up(vector_last(&counts->all), &count);
	return true;
}

static bool add_instruction(void *context, const struct counted_instruction *instruction)
{
	struct line_counts *counts = context;
	const struct mapping *mapping = instruction->block->mapping;
	struct line_count count = {"[unknown]", {0}, instruction->runs, instruction->amount};

	if (counts->named.name && !named_code_at(&counts->named, mapping, instruction->address))
		return true;
	if (mapping && mapping->image) {
		count.binary = image_name(mapping->image);
		count.source =
			lines_find(&counts->named.inlines.lines, mapping, instruction->address);
	}
	if (!count.source.file || !count.source.line)
		count.source = (struct source_line){"[unknown]", 0};
	return add_count(counts, count);
}

static void merge_equal_places(struct line_counts *counts)
{
	size_t kept = 0;

	vector_sort(&counts->all, compare_places);
	vector_for_each(count, &counts->all) {
		if (kept && !compare_places(&counts->all.items[kept - 1], count))
			add_up(&counts->all.items[kept - 1], count);
		else
			counts->all.items[kept++] = *count;
	}
	counts->all.count = kept;
}

struct hwt_error *line_counts_gather(struct line_counts *counts, struct session *session)
{
	struct hwt_error *error = block_counts_gather(&counts->blocks, session);

	if (!error && !block_counts_visit(&counts->blocks, add_instruction, counts))
		error = error_no_memory();
	merge_equal_places(counts);
	return error;
}

void line_counts_free(struct line_counts *counts)
{
	vector_free(&counts->all);
	named_code_free(&counts->named);
	block_counts_free(&counts->blocks);
}
