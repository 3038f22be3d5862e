#include "record/filter/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/nearest.h"

#define SEPARATORS " ,"

static const char *const action_names[] = {
	[FILTER_RANGE] = "filter",
	[FILTER_START] = "start",
	[FILTER_STOP] = "stop",
	[FILTER_TRACESTOP] = "tracestop",
};

struct parser {
	const char *rest;
	struct arena *strings;
};

static struct hwt_error *expected(const struct parser *parser, const char *what)
{
	const char *quote = *parser->rest ? "'" : "";
	return error_new(HWT_ERROR_USAGE,
			 "expected %s at %s%s%s (the form is "
			 "filter|start|stop|tracestop SYMBOL|ADDRESS [/ SYMBOL|SIZE] [@FILE])",
			 what, quote, *parser->rest ? parser->rest : "the end", quote);
}

static void skip(struct parser *parser, const char *characters)
{
	parser->rest += strspn(parser->rest, characters);
}

static bool take_mark(struct parser *parser, char mark)
{
	skip(parser, " ");
	bool found = *parser->rest == mark;
	parser->rest += found;
	return found;
}

static struct hwt_error *take_word(struct parser *parser, const char *what, const char **word)
{
	skip(parser, " ");
	size_t length = strcspn(parser->rest, SEPARATORS);
	if (!length)
		return expected(parser, what);
	*word = arena_string(parser->strings, parser->rest, length);
	parser->rest += length;
	return *word ? NULL : error_no_memory();
}

static bool take_number(struct parser *parser, uint64_t most, uint64_t *number)
{
	char *end;
	errno = 0;
	*number = strtoull(parser->rest, &end, 0);
	if (errno || end == parser->rest || *number > most || isalnum((unsigned char)*end))
		return false;
	parser->rest = end;
	return true;
}

static struct hwt_error *take_action(struct parser *parser, enum filter_action *action)
{
	size_t length = strcspn(parser->rest, SEPARATORS);
	struct nearest nearest = nearest_to(parser->rest, length);
	for (size_t i = 0; i < ARRAY_SIZE(action_names); i++) {
		nearest_consider(&nearest, action_names[i]);
		if (strlen(action_names[i]) == length &&
		    !memcmp(parser->rest, action_names[i], length)) {
			*action = (enum filter_action)i;
			parser->rest += length;
			return NULL;
		}
	}
	return nearest_suggest(&nearest, expected(parser, "an action"));
}

static struct hwt_error *take_occurrence(struct parser *parser, int *occurrence)
{
	*occurrence = OCCURRENCE_ONLY;
	if (!take_mark(parser, '#'))
		return NULL;

	uint64_t number = OCCURRENCE_GLOBAL;
	if (!take_mark(parser, 'g') && !take_mark(parser, 'G') &&
	    !take_number(parser, INT_MAX, &number))
		return expected(parser, "a number or 'g' after '#'");
	*occurrence = (int)number;
	return NULL;
}

static struct hwt_error *take_place(struct parser *parser, struct filter_place *place)
{
	skip(parser, " ");
	if (isdigit((unsigned char)*parser->rest))
		return take_number(parser, UINT64_MAX, &place->number)
			       ? NULL
			       : expected(parser, "a number of up to 64 bits");
	if (strspn(parser->rest, "@/#"))
		return expected(parser, "a symbol or a number");
	struct hwt_error *error = take_word(parser, "a symbol or a number", &place->symbol);
	return error ? error : take_occurrence(parser, &place->occurrence);
}

static bool begins_filter(const char *text)
{
	size_t length = strcspn(text, SEPARATORS);

	for (size_t i = 0; i < ARRAY_SIZE(action_names); i++)
		if (strlen(action_names[i]) == length && !memcmp(text, action_names[i], length))
			return true;
	return false;
}

/* Only a comma or the next action ends a path for certain, but one with spaces must exist. */
static struct hwt_error *take_file(struct parser *parser, const char **file)
{
	skip(parser, " ");
	const char *end = parser->rest + strcspn(parser->rest, SEPARATORS);
	for (const char *next;
	     *(next = end + strspn(end, " ")) && *next != ',' && !begins_filter(next);)
		end = next + strcspn(next, SEPARATORS);

	*file = arena_string(parser->strings, parser->rest, end - parser->rest);
	if (!*file || access(*file, F_OK) != 0)
		return take_word(parser, "a file", file);
	parser->rest = end;
	return NULL;
}

static struct hwt_error *take_filter(struct parser *parser, struct written_filter *filter)
{
	struct hwt_error *error = take_action(parser, &filter->action);
	filter->is_range = filter->action == FILTER_RANGE || filter->action == FILTER_TRACESTOP;
	if (!error)
		error = take_place(parser, &filter->from);
	if (!error && take_mark(parser, '/')) {
		filter->is_range = true;
		error = take_place(parser, &filter->to);
	}
	if (!error && take_mark(parser, '@'))
		error = take_file(parser, &filter->file);
	return error;
}

struct hwt_error *filters_parse(const char *text, struct arena *strings, written_filters_t *filters)
{
	struct parser parser = {text, strings};
	skip(&parser, SEPARATORS);
	do {
		struct written_filter filter = {0};
		struct hwt_error *error = take_filter(&parser, &filter);
		if (error)
			return error;
		if (!vector_push(filters, filter))
			return error_no_memory();
		skip(&parser, SEPARATORS);
	} while (*parser.rest);
	return NULL;
}
