#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include "perf/sample_raw.h"
#include "perf/script/dlfilter_private.h"

static void find_perf_folder(char folder[PATH_MAX])
{
	const char *programs = getenv("PERF_EXEC_PATH");
	snprintf(folder, PATH_MAX, "%s/dlfilters", programs ? programs : "/usr/libexec/perf-core");
}

/* NULL if the folder has no such file. */
static const char *path_in(const char *folder, const char *name, char path[PATH_MAX])
{
	bool fits = snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
	return fits && access(path, R_OK) == 0 ? path : NULL;
}

/* A bare name is looked for here, among perf's plugins, and then where libraries are. */
static void *load(const char *name)
{
	char folder[PATH_MAX], path[PATH_MAX];

	find_perf_folder(folder);
	bool found =
		!strchr(name, '/') && (path_in(".", name, path) || path_in(folder, name, path));
	return dlopen(found ? path : name, RTLD_NOW);
}

static struct hwt_error *start(struct dlfilter *filter)
{
	const char *path = filter->options->path;

	filter->library = load(path);
	if (!filter->library)
		return error_new(HWT_ERROR_OS, "cannot load the filter: %s", dlerror());
	filter->judges[DLFILTER_EARLY] = dlsym(filter->library, "filter_event_early");
	filter->judges[DLFILTER_LATE] = dlsym(filter->library, "filter_event");

	struct dlfilter_services *services = dlsym(filter->library, "perf_dlfilter_fns");
	if (services)
		*services = dlfilter_services;

	dlfilter_start_fn *start_plugin = dlsym(filter->library, "start");
	int status = start_plugin ? start_plugin(&filter->data, filter) : 0;
	filter->started = true;
	return status ? error_new(HWT_ERROR_OS, "%s: its start() returned %d", path, status) : NULL;
}

struct hwt_error *dlfilter_open(const struct dlfilter_options *options, struct session *session,
				struct dlfilter **filter)
{
	*filter = calloc(1, sizeof(**filter));
	if (!*filter)
		return error_no_memory();
	**filter = (struct dlfilter){.options = options, .session = session};

	struct hwt_error *error = start(*filter);
	if (error) {
		dlfilter_close(*filter);
		*filter = NULL;
	}
	return error;
}

void dlfilter_close(struct dlfilter *filter)
{
	if (!filter)
		return;
	dlfilter_stop_fn *stop = filter->started ? dlsym(filter->library, "stop") : NULL;
	if (stop)
		stop(filter->data, filter);
	if (filter->library)
		dlclose(filter->library);
	lines_free(&filter->lines);
	table_free(&filter->binaries);
	arena_free(&filter->arena);
	free(filter);
}

static void describe_recorded(struct dlfilter_sample *shown, const struct record *record)
{
	const struct sample_record *sample = &record->sample;

	shown->time = record->time;
	shown->period = sample->period;
	shown->weight = sample->weight;
	shown->data_source = sample->data_source;
	shown->misc = record->misc;
	shown->cpu_mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	shown->raw_size = sample->raw.size;
	shown->raw = sample->raw.data;
	shown->branch_stack_size = sample->branch_stack.size / sizeof(struct branch_entry);
	shown->branch_stack = sample->branch_stack.data;
	shown->call_chain_size = sample->call_chain.size / sizeof(uint64_t);
	shown->call_chain = sample->call_chain.data;
}

static void describe_synthesized(struct dlfilter_sample *shown, const struct sample *sample,
				 const struct session *session, struct sample_raw *raw)
{
	sample_raw_of(sample, session->recording, raw);
	shown->time = sample->time;
	shown->period = sample->period;
	shown->instructions = sample->instructions;
	shown->cycles = sample->cycles;
	shown->cpu_mode = sample_cpu_mode(sample, session->history);
	shown->raw_size = raw->size;
	shown->raw = raw->size ? &raw->flags : NULL;
	shown->branch_stack_size = sample->branch_stack_size;
	shown->branch_stack = sample->branch_stack;
	shown->call_chain_size = sample->call_chain_size;
	shown->call_chain = sample->call_chain;
}

static int consult(struct dlfilter *filter, dlfilter_judge_fn *judge,
		   const struct dlfilter_subject *subject)
{
	const struct sample *sample = subject->sample;
	struct sample_raw raw;
	struct dlfilter_sample shown = {
		.size = sizeof(shown),
		.ip = sample->ip,
		.pid = sample->context->task.pid,
		.tid = sample->context->task.tid,
		.address = sample->target,
		.id = subject->id,
		.stream_id = subject->record ? UINT64_MAX : subject->id,
		.cpu = sample->context->cpu,
		.flags = sample->flags,
		.address_has_symbol = subject->address_has_symbol,
		.event = subject->event->name,
	};
	if (subject->record)
		describe_recorded(&shown, subject->record);
	else
		describe_synthesized(&shown, sample, filter->session, &raw);

	filter->subject = subject;
	filter->ip.size = filter->target.size = 0;
	int verdict = judge(filter->data, &shown, filter);
	filter->subject = NULL;
	return verdict;
}

struct hwt_error *dlfilter_judge(struct dlfilter *filter, enum dlfilter_stage stage,
				 const struct dlfilter_subject *subject, bool *keep)
{
	int verdict = filter->judges[stage] ? consult(filter, filter->judges[stage], subject) : 0;

	*keep = !verdict;
	if (verdict >= 0)
		return NULL;
	return error_new(HWT_ERROR_OS, "%s: its filter_event%s() returned %d",
			 filter->options->path, stage == DLFILTER_EARLY ? "_early" : "", verdict);
}

static void list_plugin(const char *path, const char *name, FILE *out)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		return;

	if (dlsym(library, "filter_event") || dlsym(library, "filter_event_early")) {
		dlfilter_describe_fn *describe = dlsym(library, "filter_description");
		const char *at_length, *summary = describe ? describe(&at_length) : NULL;
		fprintf(out, "  %-36s %s\n", name, summary ? summary : "");
	}
	dlclose(library);
}

static void list_folder(const char *folder, FILE *out)
{
	DIR *entries = opendir(folder);
	if (!entries)
		return;

	for (const struct dirent *entry; (entry = readdir(entries));) {
		char path[PATH_MAX];
		const char *ending = strrchr(entry->d_name, '.');
		if (ending && !strcmp(ending, ".so") && path_in(folder, entry->d_name, path))
			list_plugin(path, entry->d_name, out);
	}
	closedir(entries);
}

void dlfilter_list(FILE *out)
{
	char folder[PATH_MAX];

	find_perf_folder(folder);
	fputs("List of available dlfilters:\n", out);
	list_folder(".", out);
	list_folder(folder, out);
}
