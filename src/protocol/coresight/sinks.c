#include "protocol/coresight/sinks.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"

/* The kernel takes the last of these that a CPU has. One ring can be filled by one kind alone. */
enum sink_kind {
	NO_SINK,
	SINK_WITH_OWN_MEMORY,
	SINK_ETR,
	SINK_TRBE,
};

enum {
	/* Far more funnels and replicators than any chip has in a row. */
	LONGEST_ROUTE = 16,
};

struct sink {
	char name[NAME_MAX + 1];
	uint32_t number;
	enum sink_kind kind;
	/* Those of the plan that reach it. */
	cpu_list cpus;
};

typedef VECTOR(struct sink) sink_list;

static bool pmu_path(char path[PATH_MAX], const struct pmu *pmu, const char *file)
{
	return path_format(path, "%s/" SYSFS_PMUS "/%s/%s", sysfs_root(), pmu->name, file);
}

static enum sink_kind kind_of(const char *name)
{
	return !strncmp(name, "trbe", strlen("trbe"))	      ? SINK_TRBE
	       : !strncmp(name, "tmc_etr", strlen("tmc_etr")) ? SINK_ETR
							      : SINK_WITH_OWN_MEMORY;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static bool list_sinks(const struct pmu *pmu, sink_list *sinks)
{
	char path[PATH_MAX];
	struct dirent **entries = NULL;
	int count =
		pmu_path(path, pmu, "sinks") ? scandir(path, &entries, is_visible, alphasort) : 0;
	bool done = true;

	for (int i = 0; i < count; i++) {
		struct sink sink = {.kind = kind_of(entries[i]->d_name)};
		uint64_t number;

		snprintf(sink.name, sizeof(sink.name), "%s", entries[i]->d_name);
		if (path_format(path, "sinks/%s", sink.name) &&
		    pmu_read_number(pmu, path, 16, &number)) {
			sink.number = (uint32_t)number;
			done = done && vector_push(sinks, sink);
		}
		free(entries[i]);
	}
	free(entries);
	return done;
}

/* The CPUs are looked at in turn, so only the latest can be this one. */
static bool add_cpu(struct sink *sink, int cpu)
{
	return (sink->cpus.count && *vector_last(&sink->cpus) == cpu) ||
	       vector_push(&sink->cpus, cpu);
}

/* Adds the CPU to each sink from the device that a link leads to, on down its outputs. */
static bool follow_route(const char *link, unsigned hops, int cpu, sink_list *sinks)
{
	char device[PATH_MAX], path[PATH_MAX];
	bool done = true;

	if (hops > LONGEST_ROUTE || !realpath(link, device))
		return true;
	vector_for_each(sink, sinks)
		if (!strcmp(sink->name, strrchr(device, '/') + 1))
			done = add_cpu(sink, cpu);

	DIR *connections = path_format(path, "%s/connections", device) ? opendir(path) : NULL;
	if (!connections)
		return done;
	for (const struct dirent *entry; done && (entry = readdir(connections));)
		if (!strncmp(entry->d_name, "out:", strlen("out:")) &&
		    path_format(path, "%s/connections/%s", device, entry->d_name))
			done = follow_route(path, hops + 1, cpu, sinks);
	closedir(connections);
	return done;
}

/* A TRBE is a part of the CPU that it is named for. Before Linux 5.8 no other wiring is shown. */
static bool find_routes(const struct pmu *pmu, int cpu, sink_list *sinks)
{
	char name[32], path[PATH_MAX];

	snprintf(name, sizeof(name), "cpu%d/connections", cpu);
	bool shows_wiring = pmu_path(path, pmu, name) && access(path, F_OK) == 0;
	snprintf(name, sizeof(name), "trbe%d", cpu);
	vector_for_each(sink, sinks) {
		bool reaches = sink->kind == SINK_TRBE ? !strcmp(sink->name, name) : !shows_wiring;
		if (reaches && !add_cpu(sink, cpu))
			return false;
	}
	snprintf(name, sizeof(name), "cpu%d", cpu);
	return !pmu_path(path, pmu, name) || follow_route(path, 0, cpu, sinks);
}

static enum sink_kind usual_kind(const sink_list *sinks, int cpu)
{
	enum sink_kind kind = NO_SINK;

	vector_for_each(sink, sinks)
		if (sink->kind > kind && cpu_list_has(&sink->cpus, cpu))
			kind = sink->kind;
	return kind;
}

/* Without a sink to go by, the kernel gives a thread's ring to the kind of the first CPU. */
static bool find_sinkless(struct record_plan *plan, const sink_list *sinks,
			  const struct sink *chosen)
{
	enum sink_kind first = NO_SINK;

	plan->untraced_cpus.count = 0;
	vector_for_each(cpu, &plan->cpus) {
		enum sink_kind kind = usual_kind(sinks, *cpu);
		first = first && plan->per_thread ? first : kind;
		bool is_traced = chosen ? cpu_list_has(&chosen->cpus, *cpu) : kind && kind == first;
		if (!is_traced && !vector_push(&plan->untraced_cpus, *cpu))
			return false;
	}
	return true;
}

/* The best of those that all the CPUs reach, or NULL. */
static const struct sink *common_sink(const struct record_plan *plan, const sink_list *sinks)
{
	const struct sink *best = NULL;

	vector_for_each(sink, sinks)
		if (sink->cpus.count == plan->cpus.count && (!best || sink->kind > best->kind))
			best = sink;
	return best;
}

static struct hwt_error *unknown_sink(const struct pmu *pmu, const char *sink)
{
	struct text names = {0};
	pmu_list(pmu, "sinks", &names);
	struct hwt_error *error =
		names.failed ? error_no_memory()
			     : error_new(HWT_ERROR_USAGE,
					 "there is no sink '%s' (sinks: %s); without @, the kernel "
					 "picks one",
					 sink, names.data);
	text_free(&names);
	return error;
}

/* A thread may well keep to the other CPUs, so that case is left to the recorder to watch. */
static struct hwt_error *judge_sinkless(struct record_plan *plan, const struct sink *chosen)
{
	bool is_one = plan->untraced_cpus.count == 1;
	struct text trouble = {0};
	struct hwt_error *error = NULL;

	text_printf(&trouble, "CPU%s ", is_one ? "" : "s");
	cpu_list_format(&plan->untraced_cpus, &trouble);
	text_printf(&trouble, " cannot reach %s",
		    chosen	       ? chosen->name
		    : plan->per_thread ? "the others' kind of sink"
				       : "any sink");
	if (trouble.failed)
		error = error_no_memory();
	else if (plan->per_thread)
		text_printf(&plan->warnings,
			    "%s, so a thread is not traced while it runs there (cure: leave out "
			    "--per-thread%s)\n",
			    trouble.data, chosen ? " and the sink" : "");
	else
		error = error_new(chosen ? HWT_ERROR_USAGE : ERROR_NO_HARDWARE,
				  "%s (cure: %s, or choose other CPUs with -C)", trouble.data,
				  chosen ? "leave the sink to the kernel"
					 : "load the drivers of the funnels and sinks");
	text_free(&trouble);
	return error;
}

/* The sink's number is the low half of config2. */
static struct hwt_error *choose_among(struct record_plan *plan, const sink_list *sinks)
{
	const char *name = plan->spec.sink;
	uint32_t number = (uint32_t)plan->pmu.config[2];
	const struct sink *chosen = NULL;

	if (name && number)
		return error_new(HWT_ERROR_USAGE, "@%s and sinkid both name the sink", name);
	vector_for_each(sink, sinks)
		if (name ? !strcmp(sink->name, name) : sink->number == number)
			chosen = sink;
	if (name && !chosen)
		return unknown_sink(&plan->pmu, name);

	if (!find_sinkless(plan, sinks, chosen))
		return error_no_memory();
	if (!chosen && plan->untraced_cpus.count && (chosen = common_sink(plan, sinks)))
		plan->untraced_cpus.count = 0;
	if (chosen)
		plan->pmu.config[2] = plan->pmu.config[2] >> 32 << 32 | chosen->number;
	return plan->untraced_cpus.count ? judge_sinkless(plan, chosen) : NULL;
}

struct hwt_error *etm_choose_sink(struct record_plan *plan)
{
	sink_list sinks = {0};
	bool done = list_sinks(&plan->pmu, &sinks);

	vector_for_each(cpu, &plan->cpus)
		done = done && find_routes(&plan->pmu, *cpu, &sinks);
	struct hwt_error *error = done ? choose_among(plan, &sinks) : error_no_memory();
	vector_for_each(sink, &sinks)
		vector_free(&sink->cpus);
	vector_free(&sinks);
	return error;
}
