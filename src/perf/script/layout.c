#include "perf/script/layout.h"

struct planner {
	struct fields fields;
	bool fitted[CLASS_COUNT];
	int name_width;
	bool hides_time, hides_call_chains, is_for_terminal, pads_files;
	/* What --itrace adds to the samples of recorded events. */
	uint64_t added;
	/* Some event so far has call chains. */
	bool has_call_chains;
};

static bool is_dummy(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
}

static bool shows_call_chain(const struct planner *planner, const struct event *event)
{
	return !planner->hides_call_chains && (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN);
}

/* In perf the first event of a class decides which fields the whole class can show. */
static struct hwt_error *consider(struct planner *planner, const struct event *event)
{
	unsigned class = fields_class_of(&event->attr);
	struct field_choice *choice = &planner->fields.classes[class];
	bool first = !planner->fitted[class];

	planner->fitted[class] = true;
	planner->name_width = MAX(planner->name_width, (int)strlen(event->name));
	planner->has_call_chains |= shows_call_chain(planner, event);
	if (class == PERF_TYPE_TRACEPOINT && !choice->chosen && shows_call_chain(planner, event))
		choice->shown |= FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO;
	if (!first || is_dummy(&event->attr))
		return NULL;
	if (planner->hides_time && !(choice->demanded & FIELD_TIME))
		choice->shown &= ~FIELD_TIME;
	return fields_fit(choice, event->attr.sample_type, event->name);
}

static bool is_page_fault(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
						    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
						    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

static struct line_layout lay_out(const struct planner *planner, const struct event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const struct field_choice *choice = &planner->fields.classes[fields_class_of(attr)];
	bool is_branch = attr->type == PERF_TYPE_HARDWARE &&
			 attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS &&
			 attr->sample_period == 1;
	uint32_t fields = choice->shown;

	if (fields && planner->fields.flags)
		fields |= FIELD_FLAGS;
	if ((fields & FIELD_DSO) && planner->pads_files)
		fields |= FIELD_PADDED_DSO;
	if (fields && planner->is_for_terminal)
		fields |= FIELD_PLAIN_NAMES;
	if (is_branch && !choice->chosen && (attr->sample_type & PERF_SAMPLE_ADDR))
		fields |= FIELD_ADDR;
	return (struct line_layout){
		.fields = fields,
		.name = event->name,
		.is_branch = is_branch,
		.addr_has_symbol = is_branch || is_page_fault(attr),
		.has_call_chain = shows_call_chain(planner, event),
	};
}

/* Once there are call chains, perf gives the trace's classes ip and sym, whatever -F says. */
static struct hwt_error *consider_synthesized(struct planner *planner, const struct event *event)
{
	unsigned class = fields_class_of(&event->attr);
	struct field_choice *choice = &planner->fields.classes[class];
	bool first = !planner->fitted[class];
	struct hwt_error *error = consider(planner, event);

	if (first && planner->has_call_chains)
		choice->shown |= (FIELD_IP | FIELD_SYM) & ~choice->refused;
	return error;
}

/* A bare trace has no threads, so by default its lines name none. */
static void drop_threads(struct fields *fields)
{
	for (size_t i = 0; i < CLASS_COUNT; i++) {
		struct field_choice *choice = &fields->classes[i];
		choice->shown &= choice->demanded | ~(uint32_t)(FIELD_COMM | FIELD_TID);
	}
}

static struct event as_shown(const struct planner *planner, const struct event *recorded)
{
	struct event event = *recorded;

	event.attr.sample_type |= planner->added;
	return event;
}

static struct hwt_error *consider_all(struct planner *planner, const struct session *session,
				      const struct synthesized_events *synthesized)
{
	const struct recording *recording = session->recording;
	struct hwt_error *error = NULL;

	if (!recording->events.count)
		drop_threads(&planner->fields);
	for (size_t i = 0; !error && i < recording->events.count; i++) {
		struct event event = as_shown(planner, &recording->events.items[i]);
		error = consider(planner, &event);
	}
	planner->hides_time = session->decoder->time_is_optional;
	for (size_t i = 0; !error && i < SYNTHESIZED_EVENTS; i++)
		if (synthesized->events[i].name)
			error = consider_synthesized(planner, &synthesized->events[i]);
	return error;
}

struct hwt_error *line_layouts_init(struct line_layouts *layouts, const struct session *session,
				    const struct script_options *options)
{
	const struct recording *recording = session->recording;
	struct planner planner = {
		.fields = options->fields,
		.hides_call_chains = options->hide_call_chains,
		.is_for_terminal = options->is_for_terminal,
		.pads_files = options->pads_files,
		.added = (options->itrace.add_call_chains ? PERF_SAMPLE_CALLCHAIN : 0) |
			 (options->itrace.add_last_branches ? PERF_SAMPLE_BRANCH_STACK : 0),
	};

	*layouts = (struct line_layouts){
		.recorded = calloc(recording->events.count + 1, sizeof(struct line_layout))};
	if (!layouts->recorded)
		return error_no_memory();
	synthesized_events_init(&layouts->events, session, &options->itrace);

	struct hwt_error *error = consider_all(&planner, session, &layouts->events);
	if (error)
		return error;

	layouts->name_width = planner.name_width;
	for (size_t i = 0; i < recording->events.count; i++) {
		struct event event = as_shown(&planner, &recording->events.items[i]);
		layouts->recorded[i] = lay_out(&planner, &event);
	}
	for (size_t i = 0; i < SYNTHESIZED_EVENTS; i++)
		if (layouts->events.events[i].name)
			layouts->synthesized[i] = lay_out(&planner, &layouts->events.events[i]);
	return NULL;
}

void line_layouts_free(struct line_layouts *layouts)
{
	free(layouts->recorded);
}
