#include "record/event_spec.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/nearest.h"
#include "record/recording_ops.h"

static struct hwt_error *refuse_more_events(void)
{
	return error_new(HWT_ERROR_USAGE,
			 "further -e events and groups are not supported: name one trace event");
}

/* Cuts the spaces off both ends. */
static char *trim(char *text)
{
	char *end = text + strlen(text);
	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, " \t");
}

static struct hwt_error *parse_value(const char *text, struct event_term *term)
{
	char *end;
	errno = 0;
	term->value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*text) || *end || errno)
		return error_new(HWT_ERROR_USAGE, "%s needs a 64-bit number, not '%s'", term->name,
				 text);
	return NULL;
}

static const char *unquote(char *text)
{
	size_t length = strlen(text);
	if (length < 2 || text[0] != '\'' || text[length - 1] != '\'')
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static struct hwt_error *parse_term(char *text, struct event_spec *spec)
{
	struct event_term term = {.name = trim(strsep(&text, "=")), .value = 1};

	if (!*term.name || !strcmp(term.name, "@"))
		return error_new(HWT_ERROR_USAGE, "a term has no name");
	if (term.name[0] == '@') {
		if (spec->sink || text)
			return error_new(HWT_ERROR_USAGE, "name one sink, as @NAME");
		spec->sink = term.name + 1;
		return NULL;
	}
	if (text && !strcmp(term.name, "name")) {
		spec->name = unquote(trim(text));
		return NULL;
	}
	if (!strcmp(term.name, "aux-sample-size"))
		return error_new(HWT_ERROR_USAGE,
				 "aux-sample-size, like --aux-sample, is not supported");

	struct hwt_error *error = text ? parse_value(trim(text), &term) : NULL;
	if (!error && !vector_push(&spec->terms, term))
		return error_no_memory();
	return error;
}

static struct hwt_error *parse_terms(char *text, struct event_spec *spec)
{
	struct hwt_error *error = NULL;
	if (!*trim(text))
		return NULL;
	while (text && !error)
		error = parse_term(strsep(&text, ","), spec);
	return error;
}

static bool *modifier_flag(struct event_spec *spec, char letter)
{
	switch (letter) {
	case 'u':
		return &spec->user;
	case 'k':
		return &spec->kernel;
	case 'h':
		return &spec->hypervisor;
	case 'H':
		return &spec->host;
	case 'G':
		return &spec->guest;
	default:
		return NULL;
	}
}

static struct hwt_error *parse_modifiers(const char *text, struct event_spec *spec)
{
	if (strchr(text, ','))
		return refuse_more_events();
	for (text += *text == ':'; *text; text++) {
		bool *flag = modifier_flag(spec, *text);
		if (!flag)
			return error_new(HWT_ERROR_USAGE,
					 "a trace takes the modifiers u, k, h, H and G, not '%c'",
					 *text);
		*flag = true;
	}
	spec->has_levels = spec->user || spec->kernel || spec->hypervisor;
	if (!spec->has_levels)
		spec->user = spec->kernel = spec->hypervisor = true;
	return NULL;
}

static struct hwt_error *parse_event(char *text, struct event_spec *spec)
{
	if (*text == '{' || text[strcspn(text, ",/")] == ',')
		return refuse_more_events();

	const char *pmu = strsep(&text, "/");
	struct nearest nearest = nearest_to(pmu, strlen(pmu));
	const struct protocol *protocol;
	for (size_t i = 0; (protocol = recordable_protocol_at(i)); i++) {
		if (!strcmp(pmu, protocol->recording->pmu))
			spec->protocol = protocol;
		else
			nearest_consider(&nearest, protocol->recording->pmu);
	}

	char *terms = strsep(&text, "/");
	if (!spec->protocol || !terms)
		return nearest_suggest(
			&nearest,
			error_new(HWT_ERROR_USAGE,
				  "only intel_pt/TERMS/ and cs_etm/TERMS/ can be recorded"));
	if (!text)
		return error_new(HWT_ERROR_USAGE, "a '/' must end the terms");

	struct hwt_error *error = parse_terms(terms, spec);
	return error ? error : parse_modifiers(text, spec);
}

struct hwt_error *event_spec_parse(const char *text, struct event_spec *spec)
{
	*spec = (struct event_spec){0};
	char *copy = arena_string(&spec->strings, text, strlen(text));
	if (!copy)
		return error_no_memory();
	return error_wrap(parse_event(trim(copy), spec), "-e %s", text);
}

const struct event_term *event_spec_term(const struct event_spec *spec, const char *name)
{
	for (size_t i = spec->terms.count; i--;)
		if (!strcmp(spec->terms.items[i].name, name))
			return &spec->terms.items[i];
	return NULL;
}

void event_spec_free(struct event_spec *spec)
{
	vector_free(&spec->terms);
	arena_free(&spec->strings);
}
