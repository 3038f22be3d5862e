#include "perf/script/fields.h"

#include <string.h>

#include "base/nearest.h"
#include "perf/synthesized.h"

struct name {
	const char *text;
	uint32_t value;
};

static const struct name field_names[] = {
	{"comm", FIELD_COMM},
	{"pid", FIELD_PID},
	{"tid", FIELD_TID},
	{"cpu", FIELD_CPU},
	{"time", FIELD_TIME},
	{"period", FIELD_PERIOD},
	{"event", FIELD_EVENT},
	{"ip", FIELD_IP},
	{"addr", FIELD_ADDR},
	{"sym", FIELD_SYM},
	{"symoff", FIELD_SYMOFF},
	{"dso", FIELD_DSO},
	{"synth", FIELD_SYNTH},
	{"flags", FIELD_FLAGS},
	{"dsoff", FIELD_DSOFF},
	{"misc", FIELD_MISC},
	{"callindent", FIELD_CALLINDENT},
	{"insn", FIELD_INSN},
	{"insnlen", FIELD_INSNLEN},
	{"disasm", FIELD_DISASM},
	{"srcline", FIELD_SRCLINE},
	{"srccode", FIELD_SRCCODE},
	{"ipc", FIELD_IPC},
	{"brstack", FIELD_BRSTACK},
	{"brstacksym", FIELD_BRSTACKSYM},
	{"brstackoff", FIELD_BRSTACKOFF},
	{"brstackinsn", FIELD_BRSTACKINSN},
	{"brstackinsnlen", FIELD_BRSTACKINSNLEN},
	{"brstackdisasm", FIELD_BRSTACKDISASM},
	{NULL, 0},
};

static const struct name class_names[] = {
	{"hw", PERF_TYPE_HARDWARE},
	{"sw", PERF_TYPE_SOFTWARE},
	{"trace", PERF_TYPE_TRACEPOINT},
	{"raw", PERF_TYPE_RAW},
	{"break", PERF_TYPE_BREAKPOINT},
	{"synth", CLASS_SYNTH},
	{NULL, 0},
};

struct fields fields_default(void)
{
	const uint32_t header = FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT;
	const uint32_t place = FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO;
	struct fields fields = {0};

	for (size_t i = 0; i < CLASS_COUNT; i++)
		fields.classes[i].shown = header | FIELD_PERIOD | place;
	fields.classes[PERF_TYPE_TRACEPOINT].shown = header;
	fields.classes[PERF_TYPE_RAW].shown |= FIELD_ADDR;
	fields.classes[CLASS_SYNTH].shown = header | FIELD_SYNTH | place;
	return fields;
}

static const struct name *look_up(const struct name *names, const char *text, size_t length)
{
	for (; names->text; names++)
		if (strlen(names->text) == length && !memcmp(names->text, text, length))
			return names;
	return NULL;
}

static struct hwt_error *suggest(const struct name *names, const char *text, size_t length,
				 struct hwt_error *error)
{
	struct nearest nearest = nearest_to(text, length);

	for (; names->text; names++)
		nearest_consider(&nearest, names->text);
	return nearest_suggest(&nearest, error);
}

/* What one argument asks for. */
struct edit {
	uint32_t add, remove;
	/* It lists the fields afresh, rather than changing the list. */
	bool replaces;
	bool is_for_one_class;
};

static struct hwt_error *parse_item(const char *item, size_t length, struct edit *edit)
{
	bool removes = *item == '-', has_sign = removes || *item == '+';
	if (has_sign == edit->replaces)
		return error_new(HWT_ERROR_USAGE, "either every field has a + or a -, or none has");

	const struct name *field = look_up(field_names, item + has_sign, length - has_sign);
	if (!field)
		return suggest(field_names, item + has_sign, length - has_sign,
			       error_new(HWT_ERROR_USAGE, "there is no field '%.*s'",
					 (int)(length - has_sign), item + has_sign));

	edit->add = removes ? edit->add & ~field->value : edit->add | field->value;
	edit->remove = removes ? edit->remove | field->value : edit->remove & ~field->value;
	return NULL;
}

static struct hwt_error *parse_list(const char *list, struct edit *edit)
{
	*edit = (struct edit){.replaces = !strpbrk(list, "+-")};

	while (*(list += strspn(list, ","))) {
		size_t length = strcspn(list, ",");
		struct hwt_error *error = parse_item(list, length, edit);
		if (error)
			return error;
		list += length;
	}
	return NULL;
}

static void apply(struct field_choice *choice, const struct edit *edit)
{
	uint32_t add = edit->add & ~FIELD_FLAGS;

	if (edit->replaces)
		choice->shown = choice->demanded = 0;
	choice->shown = (choice->shown | add) & ~edit->remove;
	/* In perf, a list for one class only suggests its fields. */
	if (!edit->is_for_one_class)
		choice->demanded = (choice->demanded | add) & ~edit->remove;
	choice->refused = (choice->refused | edit->remove) & ~add;
	choice->chosen |= edit->replaces || ((edit->add | edit->remove) & ~FIELD_FLAGS);
}

struct hwt_error *fields_parse(const char *argument, struct fields *fields)
{
	const char *colon = strchr(argument, ':');
	const struct name *class = colon ? look_up(class_names, argument, colon - argument) : NULL;
	if (colon && !class)
		return suggest(
			class_names, argument, colon - argument,
			error_new(HWT_ERROR_USAGE,
				  "the classes of event are hw, sw, trace, raw, break and synth"));
	if (!*argument)
		return error_new(HWT_ERROR_USAGE, "name at least one field");

	struct edit edit;
	struct hwt_error *error = parse_list(colon ? colon + 1 : argument, &edit);
	if (error)
		return error;

	edit.is_for_one_class = class;
	for (size_t i = 0; i < CLASS_COUNT; i++)
		if (!class || class->value == i)
			apply(&fields->classes[i], &edit);
	fields->flags = (fields->flags || edit.add & FIELD_FLAGS) && !(edit.remove & FIELD_FLAGS);
	return NULL;
}

unsigned fields_class_of(const struct perf_event_attr *attr)
{
	if (attr->type < PERF_TYPE_MAX)
		return attr->type;
	return attr->type == EVENT_TYPE_SYNTH ? CLASS_SYNTH : CLASS_OTHER;
}

struct hwt_error *fields_fit(struct field_choice *choice, uint64_t sample_type, const char *event)
{
	static const struct {
		uint32_t fields;
		uint64_t sample_type;
		/* NULL if perf prints a stand-in when asked to. */
		const char *name;
	} needs[] = {
		{FIELD_IP, PERF_SAMPLE_IP, "ip"},
		{FIELD_PID | FIELD_TID, PERF_SAMPLE_TID, "pid or tid"},
		{FIELD_TIME, PERF_SAMPLE_TIME, "time"},
		{FIELD_ADDR, PERF_SAMPLE_ADDR, NULL},
		{FIELD_CPU, PERF_SAMPLE_CPU, NULL},
	};

	if ((choice->shown & FIELD_SYMOFF) && !(choice->shown & FIELD_SYM))
		return error_new(HWT_ERROR_USAGE, "-F: the field symoff needs sym as well");

	if ((choice->shown & SOURCE_FIELDS) && !(choice->shown & FIELD_IP))
		return error_new(HWT_ERROR_USAGE,
				 "-F: the fields srcline and srccode need ip as well");
	if (choice->shown & FIELD_DSOFF)
		choice->shown |= FIELD_DSO;

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if (sample_type & needs[i].sample_type)
			continue;
		if (!(choice->demanded & needs[i].fields))
			choice->shown &= ~needs[i].fields;
		else if (needs[i].name)
			return error_new(HWT_ERROR_FORMAT,
					 "the samples of '%s' have no %s, so -F cannot show it",
					 event, needs[i].name);
	}
	return NULL;
}
