#include <inttypes.h>

#include "record/emulate/data_file.h"
#include "record/emulate/qemu.h"

enum {
	MOST_FILTERS = 16
};

/* A field of the event's config. Emulation has no other values for it than from `least` on. */
struct term {
	const char *name;
	unsigned shift;
	uint64_t least, most, usual;
};

enum {
	PT_TERM_CYC = 1,
	PT_TERM_MTC,
	PT_TERM_NORETCOMP = 4,
	PT_TERM_MTC_PERIOD = 6,
	PT_TERM_CYC_THRESH,
	PT_TERM_PSB_PERIOD
};

static const struct term pt_terms[] = {
	{"pt", 0, 1, 1, 1},
	[PT_TERM_CYC] = {"cyc", 1, 0, 1, 0},
	[PT_TERM_MTC] = {"mtc", 9, 0, 1, 1},
	{"tsc", 10, 1, 1, 1},
	[PT_TERM_NORETCOMP] = {"noretcomp", 11, 0, 1, 0},
	{"branch", 13, 1, 1, 1},
	[PT_TERM_MTC_PERIOD] = {"mtc_period", 14, 0, 15, 3},
	[PT_TERM_CYC_THRESH] = {"cyc_thresh", 19, 0, 15, 0},
	[PT_TERM_PSB_PERIOD] = {"psb_period", 24, 0, 15, 3},
	{0},
};

static const struct term etm_terms[] = {
	{"contextid", 14, 1, 1, 1}, {"timestamp", 28, 1, 1, 1}, {0}};

static uint64_t term_value(const struct event_spec *spec, const struct term *term)
{
	const struct event_term *given = event_spec_term(spec, term->name);
	return given ? given->value : term->usual;
}

static struct hwt_error *check_term(const struct term *terms, const struct event_term *given)
{
	while (terms->name && strcmp(terms->name, given->name) != 0)
		terms++;
	if (!terms->name)
		return error_new(HWT_ERROR_USAGE, "emulation has no term '%s'", given->name);
	if (given->value < terms->least || given->value > terms->most)
		return error_new(HWT_ERROR_USAGE, "emulation cannot honour %s=%" PRIu64,
				 given->name, given->value);
	return NULL;
}

static struct pt_config pt_config_of(const struct event_spec *spec)
{
	return (struct pt_config){
		.cyc = term_value(spec, &pt_terms[PT_TERM_CYC]),
		.mtc = term_value(spec, &pt_terms[PT_TERM_MTC]),
		.return_compression = !term_value(spec, &pt_terms[PT_TERM_NORETCOMP]),
		.mtc_period = term_value(spec, &pt_terms[PT_TERM_MTC_PERIOD]),
		.cyc_threshold = term_value(spec, &pt_terms[PT_TERM_CYC_THRESH]),
		.psb_period = term_value(spec, &pt_terms[PT_TERM_PSB_PERIOD]),
	};
}

static struct hwt_error *check_event(const struct emulation_plan *plan, const struct term *terms)
{
	const struct emulation *emulation = plan->emulation;
	const struct event_spec *spec = &emulation->spec;

	if (strcmp(spec->pmu, plan->pmu) != 0)
		return error_new(HWT_ERROR_USAGE,
				 "%s is a program for %s, whose trace is %s and not %s",
				 emulation->program.elf, guest_name(emulation->program.guest),
				 plan->pmu, spec->pmu);
	if (spec->has_levels && (spec->kernel || !spec->user))
		return error_new(HWT_ERROR_USAGE, "emulation traces user space only");
	if (spec->sink)
		return error_new(HWT_ERROR_USAGE, "emulation has no sink to choose");
	vector_for_each(given, &spec->terms) {
		struct hwt_error *error = check_term(terms, given);
		if (error)
			return error;
	}
	return NULL;
}

static struct hwt_error *plan_event(struct emulation_plan *plan)
{
	struct emulation *emulation = plan->emulation;
	const char *event = emulation->request->event;
	bool is_arm = guest_is_arm(emulation->program.guest);
	const struct term *terms = is_arm ? etm_terms : pt_terms;

	plan->pmu = is_arm ? "cs_etm" : "intel_pt";
	struct hwt_error *error = event ? event_spec_parse(event, &emulation->spec) : NULL;
	if (event && !error)
		error = check_event(plan, terms);

	for (const struct term *term = terms; term->name; term++)
		plan->config |= term_value(&emulation->spec, term) << term->shift;
	emulation->pt = pt_config_of(&emulation->spec);
	return error;
}

/* The kernel's drivers have the same rules. */
static struct hwt_error *check_filter(const struct address_filter *filter, bool is_arm)
{
	if (!filter->file)
		return error_new(HWT_ERROR_USAGE,
				 "emulation traces user space only, so a filter needs @FILE");
	if (is_arm && (filter->action == FILTER_RANGE) != !!filter->size)
		return error_new(
			HWT_ERROR_USAGE,
			"CoreSight takes `filter` with a range, and `start` and `stop` with an address");
	if (!is_arm && (filter->action == FILTER_START || !filter->size))
		return error_new(HWT_ERROR_USAGE,
				 "Intel PT takes only `filter` and `tracestop`, with a range");
	return NULL;
}

static struct hwt_error *plan_filters(struct emulation_plan *plan)
{
	struct emulation *emulation = plan->emulation;
	const struct record_request *request = emulation->request;
	struct hwt_error *error =
		request->filter ? address_filters_resolve(request->filter, request->kallsyms,
							  MOST_FILTERS, &emulation->filters)
				: NULL;

	for (size_t i = 0; !error && i < emulation->filters.list.count; i++)
		error = check_filter(&emulation->filters.list.items[i],
				     guest_is_arm(emulation->program.guest));
	plan->filter = emulation->filters.text;
	return error;
}

static const char *find_refused_option(const struct record_request *request)
{
	if (request->pids || request->tids)
		return request->pids ? "-p" : "-t";
	if (request->all_cpus || request->cpus)
		return request->all_cpus ? "-a" : "-C";
	return request->kcore ? "--kcore" : NULL;
}

static struct hwt_error *find_program(struct emulation *emulation)
{
	const char *name = emulation->request->command[0];
	const struct program *program = &emulation->program;

	if (!find_on_path(name, emulation->program_path))
		return error_new(HWT_ERROR_OS, "cannot run %s: it is not on PATH", name);

	switch (program_identify(emulation->program_path, &emulation->program)) {
	case PROGRAM_FOUND:
		return NULL;
	case PROGRAM_UNREADABLE:
		return error_os("cannot run %s", program->elf);
	case PROGRAM_NOT_EXECUTABLE:
		return error_new(HWT_ERROR_FORMAT,
				 "cannot run %s: it is neither ELF nor a script with #!",
				 program->elf);
	default:
		return error_new(
			HWT_ERROR_UNSUPPORTED,
			"%s is not for x86-64, i386, AArch64 or AArch32, which emulation has",
			program->elf);
	}
}

struct hwt_error *emulation_plan(const struct record_request *request, struct emulation_plan *plan)
{
	const char *refused = find_refused_option(request);

	*plan = (struct emulation_plan){0};
	if (refused)
		return error_new(
			HWT_ERROR_USAGE,
			"%s needs trace hardware: emulation records only a command that it starts",
			refused);
	if (!request->command)
		return error_new(HWT_ERROR_USAGE, "emulation needs a command to run");

	struct emulation *emulation = plan->emulation = calloc(1, sizeof(*emulation));
	if (!emulation)
		return error_no_memory();
	emulation->request = request;

	struct hwt_error *error = find_program(emulation);
	if (!error)
		error = plan_event(plan);
	if (!error)
		error = plan_filters(plan);
	if (!error)
		error = qemu_find(emulation->program.guest, &emulation->emulators);
	plan->qemu = emulation->emulators.of[emulation->program.guest].qemu;
	return error;
}

void emulation_plan_free(struct emulation_plan *plan)
{
	if (plan->emulation) {
		event_spec_free(&plan->emulation->spec);
		address_filters_free(&plan->emulation->filters);
	}
	free(plan->emulation);
}
