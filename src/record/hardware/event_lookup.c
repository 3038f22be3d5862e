#include "record/hardware/event_lookup.h"

#include <ctype.h>
#include <linux/hw_breakpoint.h>

#include "base/nearest.h"
#include "base/path.h"
#include "input/perf/event_name.h"

/* A CPU with two kinds of core has these in place of "cpu". */
static const char *const hybrid_pmus[] = {"cpu_atom", "cpu_core"};

/* Its name is made of the two parts, if there are any, and is otherwise as the user wrote it. */
static struct planned_event *add(struct record_plan *plan, const struct event_spec *spec,
				 const char *prefix, const char *rest, struct hwt_error **error)
{
	struct planned_event *event = NULL;
	struct text name = {0};

	if (spec->name || !prefix)
		text_puts(&name, spec->name ? spec->name : spec->text);
	else if (spec->form == EVENT_TRACEPOINT)
		text_printf(&name, "%s:%s", prefix, rest);
	else
		text_printf(&name, "%s/%s/", prefix, rest);
	const char *kept = name.failed ? NULL : arena_string(&plan->names, name.data, name.size);
	text_free(&name);
	*error = kept ? record_plan_add_event(plan, kept, &event) : error_no_memory();
	return event;
}

static struct hwt_error *refuse_pmu_terms(const struct event_spec *spec)
{
	vector_for_each(term, &spec->terms)
		if (!is_general_term(term->name))
			return suggest_among(
				GENERAL_TERMS, term->name,
				error_new(HWT_ERROR_USAGE, "it has no term '%s'", term->name));
	return NULL;
}

static struct hwt_error *add_tracepoints(struct record_plan *plan, const struct event_spec *spec)
{
	size_t first = plan->tracepoints.list.count;
	struct hwt_error *error = tracefs_find(spec->base, spec->tracepoint, &plan->tracepoints);

	for (size_t i = first; !error && i < plan->tracepoints.list.count; i++) {
		const struct tracepoint *tracepoint = &plan->tracepoints.list.items[i];
		struct planned_event *event =
			add(plan, spec, tracepoint->system, tracepoint->name, &error);
		if (!event)
			break;
		event->attr.type = PERF_TYPE_TRACEPOINT;
		event->attr.config = tracepoint->id;
		event->filter = spec->filter;
	}
	return error;
}

static struct hwt_error *add_breakpoint(struct record_plan *plan, const struct event_spec *spec)
{
	struct hwt_error *error;
	uint64_t usual_length =
		spec->access == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
	struct planned_event *event = add(plan, spec, NULL, NULL, &error);
	if (!event)
		return error;

	event->attr.type = PERF_TYPE_BREAKPOINT;
	event->attr.bp_type = spec->access;
	event->attr.bp_addr = spec->address;
	event->attr.bp_len = spec->length ? spec->length : usual_length;
	return NULL;
}

/* A PMU that only some CPUs have says which. */
static struct hwt_error *keep_to_cpus(const struct pmu *pmu, struct planned_event *event)
{
	char line[SYSFS_LINE_SIZE];
	return pmu_read_line(pmu, "cpus", line) && *line ? cpu_list_parse(line, &event->cpus)
							 : NULL;
}

/* As in r1a8: the config of the CPU's own PMU, in hexadecimal. */
static bool parse_raw(const char *name, struct event_code *code)
{
	char *end;

	if (name[0] != 'r' || !isxdigit((unsigned char)name[1]) ||
	    strlen(name) > strlen("r0x") + 2 * sizeof(uint64_t))
		return false;
	*code = (struct event_code){PERF_TYPE_RAW, strtoull(name + 1, &end, 16)};
	return !*end;
}

/* `pmu` is that of one kind of core, or NULL if all are alike. */
static struct hwt_error *add_common(struct record_plan *plan, const struct event_spec *spec,
				    struct event_code code, const struct pmu *pmu)
{
	const unsigned pmu_shift = 32;
	struct hwt_error *error;
	struct planned_event *event = add(plan, spec, pmu ? pmu->name : NULL, spec->base, &error);
	if (!event)
		return error;

	event->attr.type = code.type;
	event->attr.config = code.config;
	if (pmu && code.type == PERF_TYPE_RAW)
		event->attr.type = pmu->type;
	else if (pmu)
		event->attr.config |= (uint64_t)pmu->type << pmu_shift;
	return pmu ? keep_to_cpus(pmu, event) : NULL;
}

static struct hwt_error *add_for_each_core(struct record_plan *plan, const struct event_spec *spec,
					   struct event_code code)
{
	size_t before = plan->event_count;
	struct hwt_error *error = refuse_pmu_terms(spec);
	struct pmu pmu;

	for (size_t i = 0; i < ARRAY_SIZE(hybrid_pmus) && !error; i++)
		if (code.type != PERF_TYPE_SOFTWARE && pmu_find(hybrid_pmus[i], &pmu))
			error = add_common(plan, spec, code, &pmu);
	return error || plan->event_count > before ? error : add_common(plan, spec, code, NULL);
}

/* A PMU's `events` folder has names for sets of its terms. False if this is none of them. */
static bool read_alias(const struct pmu *pmu, const char *name, char terms[SYSFS_LINE_SIZE])
{
	char file[PATH_MAX];
	return path_format(file, "events/%s", strcmp(name, "cycles") ? name : "cpu-cycles") &&
	       pmu_read_line(pmu, file, terms);
}

static struct hwt_error *apply_alias(struct pmu *pmu, char *terms)
{
	struct event_spec alias = {0};
	struct hwt_error *error = event_spec_add_terms(&alias, terms);

	if (!error)
		error = pmu_choose_terms(pmu, &alias);
	vector_free(&alias.terms);
	return error;
}

/* The other terms change what the aliases have set, wherever they stand. */
static struct hwt_error *configure(struct pmu *pmu, const struct event_spec *spec)
{
	char terms[SYSFS_LINE_SIZE];
	struct event_spec rest = {0};
	struct hwt_error *error = NULL;

	for (size_t i = 0; i < spec->terms.count && !error; i++) {
		const struct event_term *term = &spec->terms.items[i];
		if (!pmu_field(pmu, term->name).mask && read_alias(pmu, term->name, terms))
			error = apply_alias(pmu, terms);
		else if (!vector_push(&rest.terms, *term))
			error = error_no_memory();
	}
	if (!error)
		error = pmu_choose_terms(pmu, &rest);
	vector_free(&rest.terms);
	return error;
}

static struct hwt_error *add_of_pmu(struct record_plan *plan, const struct event_spec *spec,
				    struct pmu *pmu, bool names_pmu)
{
	struct hwt_error *error = configure(pmu, spec);
	struct planned_event *event =
		error ? NULL : add(plan, spec, names_pmu ? pmu->name : NULL, spec->base, &error);
	if (!event)
		return error;
	planned_event_configure(event, pmu);
	return keep_to_cpus(pmu, event);
}

static struct hwt_error *add_by_alias(struct record_plan *plan, const struct event_spec *spec)
{
	char terms[SYSFS_LINE_SIZE];
	struct text names = {0};
	struct hwt_error *error = NULL;
	size_t before = plan->event_count;
	struct pmu pmu;

	pmu_list(&(struct pmu){.name = "."}, ".", &names);
	for (char *rest = names.failed ? NULL : names.data; rest && !error;) {
		const char *name = strsep(&rest, ", ");
		if (*name && pmu_find(name, &pmu) && read_alias(&pmu, spec->base, terms) &&
		    !(error = apply_alias(&pmu, terms)))
			error = add_of_pmu(plan, spec, &pmu,
					   !strncmp(name, "cpu_", strlen("cpu_")));
	}
	if (!error && names.failed)
		error = error_no_memory();
	text_free(&names);
	if (error || plan->event_count > before)
		return error;

	struct nearest nearest = nearest_to(spec->base, strlen(spec->base));
	event_name_suggest(&nearest);
	return nearest_suggest(&nearest, error_new(HWT_ERROR_USAGE,
						   "this machine has no event or PMU named '%s'",
						   spec->base));
}

struct hwt_error *event_look_up(struct record_plan *plan, const struct event_spec *spec)
{
	struct hwt_error *error;
	struct event_code code;
	struct pmu pmu;

	if (spec->sink)
		return error_new(HWT_ERROR_USAGE, "only a trace has a sink");
	if (spec->form != EVENT_NAMED && (error = refuse_pmu_terms(spec)))
		return error;
	if (spec->form == EVENT_TRACEPOINT)
		return add_tracepoints(plan, spec);
	if (spec->form == EVENT_BREAKPOINT)
		return add_breakpoint(plan, spec);
	if (event_name_parse(spec->base, &code) || parse_raw(spec->base, &code))
		return add_for_each_core(plan, spec, code);
	if (spec->text[strlen(spec->base)] == '/' && pmu_find(spec->base, &pmu))
		return add_of_pmu(plan, spec, &pmu, false);
	return add_by_alias(plan, spec);
}
