#include "flow/itrace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
	DEFAULT_PERIOD_NS = 100000
};

static const char separators[] = " ,";

struct itrace itrace_default(enum trace_kind kind)
{
	if (kind == TRACE_CORESIGHT)
		return (struct itrace){.branches = true, .errors = true};
	return (struct itrace){
		.branches = true,
		.calls = true,
		.errors = true,
		.transactions = true,
		.ptwrites = true,
		.power_events = true,
		.interrupt_events = true,
	};
}

static bool starts_number(const char *text)
{
	return *text >= '0' && *text <= '9';
}

static struct hwt_error *parse_unit(const char **text, struct itrace *itrace)
{
	static const struct {
		const char *suffix;
		enum period_unit unit;
		uint64_t scale;
	} units[] = {
		{"i", PERIOD_INSTRUCTIONS, 1},	     {"t", PERIOD_TICKS, 1},
		{"ns", PERIOD_NANOSECONDS, 1},	     {"us", PERIOD_NANOSECONDS, 1000},
		{"ms", PERIOD_NANOSECONDS, 1000000},
	};

	*text += strspn(*text, separators);
	if (!**text)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		size_t length = strlen(units[i].suffix);
		if (strncmp(*text, units[i].suffix, length) != 0)
			continue;
		*text += length;
		itrace->period_unit = units[i].unit;
		if (__builtin_mul_overflow(itrace->period, units[i].scale, &itrace->period))
			return error_new(HWT_ERROR_USAGE, "the period is too large");
		return NULL;
	}
	return error_new(HWT_ERROR_USAGE, "a period's unit is i, t, ms, us or ns, not '%s'", *text);
}

static struct hwt_error *parse_number(const char **text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(*text, &end, 10);
	if (errno)
		return error_new(HWT_ERROR_USAGE, "%.*s is too large", (int)(end - *text), *text);
	*text = end;
	return NULL;
}

static struct hwt_error *parse_period(const char **text, struct itrace *itrace)
{
	*text += strspn(*text, separators);
	if (!starts_number(*text)) {
		if (!itrace->instructions)
			itrace->period = DEFAULT_PERIOD_NS;
		return NULL;
	}
	struct hwt_error *error = parse_number(text, &itrace->period);
	return error ? error : parse_unit(text, itrace);
}

static struct hwt_error *parse_letter(const char **text, struct itrace *itrace)
{
	char letter = *(*text)++;
	struct hwt_error *error = NULL;

	switch (letter) {
	case 'i':
		error = parse_period(text, itrace);
		itrace->instructions = true;
		break;
	case 'b':
		itrace->branches = true;
		break;
	case 'c':
		itrace->branches = itrace->calls = true;
		break;
	case 'r':
		itrace->branches = itrace->returns = true;
		break;
	case 'e':
		itrace->errors = true;
		break;
	case 'x':
		itrace->transactions = true;
		break;
	case 'w':
		itrace->ptwrites = true;
		break;
	case 'p':
		itrace->power_events = true;
		break;
	case 'I':
		itrace->interrupt_events = true;
		break;
	case 'T':
		itrace->trust_timestamps = true;
		break;
	default:
		return error_new(HWT_ERROR_USAGE,
				 "'%c' is not one of the letters i b c r e w p x I T", letter);
	}
	return error;
}

struct hwt_error *itrace_parse(const char *letters, struct itrace *itrace)
{
	while (*(letters += strspn(letters, separators))) {
		struct hwt_error *error = parse_letter(&letters, itrace);
		if (error)
			return error;
	}
	return NULL;
}

bool itrace_wants_event(const struct itrace *itrace, enum event_kind kind)
{
	switch (kind) {
	case EVENT_NONE:
		return false;
	case EVENT_CONTROL_FLOW:
	case EVENT_INTERRUPT_FLAG:
		return itrace->interrupt_events;
	case EVENT_TRANSACTION:
		return itrace->transactions;
	case EVENT_PTWRITE:
		return itrace->ptwrites;
	default:
		return itrace->power_events;
	}
}
