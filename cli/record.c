/*
 * `hwtrace record`. It parses the options, plans a recording on hardware or else under emulation,
 * and either prints that plan or carries it out and says how it went.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "options.h"
#include "output/plain_text.h"
#include "record/emulate/recorder.h"
#include "record/hardware/hardware.h"
#include "record/hardware/plan.h"

struct size_text {
	char text[24];
};

static struct size_text size_text(uint64_t bytes)
{
	static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
	struct size_text result;
	size_t unit = 0;

	while (unit + 1 < ARRAY_SIZE(units) && bytes >> 10 * (unit + 1))
		unit++;
	uint64_t scale = UINT64_C(1) << 10 * unit;
	snprintf(result.text, sizeof(result.text), "%.*f %s", bytes % scale != 0,
		 (double)bytes / (double)scale, units[unit]);
	return result;
}

static json_t *hex_json(uint64_t value)
{
	return json_sprintf("0x%" PRIx64, value);
}

static json_t *string_json(const char *string)
{
	return string ? plain_text_json(string) : json_null();
}

/* Consumes both. NULL if either is. */
static json_t *append_json(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

static struct hwt_error *print_json(json_t *object)
{
	if (!object)
		return error_no_memory();
	json_dumpf(object, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(object);
	return NULL;
}

/* By their names in perf_event_open(2). */
static void list_flags(const struct planned_event *event, struct text *text)
{
#define FLAG(name)                                                                                 \
	{                                                                                          \
#name, event->attr.name                                                            \
	}
	const struct {
		const char *name;
		bool set;
	} flags[] = {
		FLAG(disabled),	      FLAG(inherit),	    FLAG(exclude_user),
		FLAG(exclude_kernel), FLAG(exclude_hv),	    FLAG(exclude_host),
		FLAG(exclude_guest),  FLAG(enable_on_exec), FLAG(mmap2),
		FLAG(comm),	      FLAG(task),	    FLAG(context_switch),
		FLAG(ksymbol),	      FLAG(text_poke),	    {"system_wide", event->system_wide},
	};
#undef FLAG
	text_printf(text, "%s", "");
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (flags[i].set)
			text_printf(text, "%s%s", text->size ? " " : "", flags[i].name);
}

static json_t *event_json(const struct planned_event *event)
{
	struct text flags = {0};
	list_flags(event, &flags);
	json_t *object = json_pack("{so sI so so ss}", "name", string_json(event->name), "type",
				   (json_int_t)event->attr.type, "sample_type",
				   hex_json(event->attr.sample_type), "sample_period",
				   hex_json(event->attr.sample_period), "flags",
				   flags.failed ? NULL : flags.data);
	text_free(&flags);
	return object;
}

/* `body` is that of the AUXTRACE_INFO record. */
static json_t *hardware_json(const struct record_plan *plan, const struct text *body)
{
	const struct planned_event *trace = &plan->events[PLAN_TRACE_EVENT];
	json_t *cpus = json_array(), *events = json_array(), *info = json_array();

	vector_for_each(cpu, &plan->cpus)
		cpus = append_json(cpus, json_integer(*cpu));
	for (size_t i = 0; i < plan->event_count; i++)
		events = append_json(events, event_json(&plan->events[i]));
	info = append_json(info, hex_json(plan->spec.protocol->kind));
	for (size_t at = 0; at < body->size; at += sizeof(uint64_t))
		info = append_json(info, hex_json(load_le((const uint8_t *)body->data + at,
							  sizeof(uint64_t))));
	return json_pack("{ss so so so so so so sb sb sI sI sI so so}", "pmu", plan->ops->pmu,
			 "config", hex_json(trace->attr.config), "config1",
			 hex_json(trace->attr.config1), "config2", hex_json(trace->attr.config2),
			 "config3", hex_json(trace->config3), "cpus", cpus, "filter",
			 string_json(plan->filters.text), "emulated", false, "per_thread",
			 plan->per_thread, "data_size", (json_int_t)plan->data_size, "aux_size",
			 (json_int_t)plan->aux_size, "snapshot_size",
			 (json_int_t)plan->snapshot_size, "events", events, "auxtrace_info", info);
}

static void print_basics(const char *pmu, uint64_t config, const char *filter)
{
	printf("pmu:       %s\nconfig:    0x%" PRIx64 "\nfilter:    %s\n", pmu, config,
	       filter ? filter : "none");
}

static struct hwt_error *print_hardware_plan(const struct record_plan *plan)
{
	const struct planned_event *trace = &plan->events[PLAN_TRACE_EVENT];
	const uint64_t more_config[] = {trace->attr.config1, trace->attr.config2, trace->config3};
	struct text text = {0};

	print_basics(plan->ops->pmu, trace->attr.config, plan->filters.text);
	for (size_t i = 0; i < ARRAY_SIZE(more_config); i++)
		if (more_config[i])
			printf("config%zu:   0x%" PRIx64 "\n", i + 1, more_config[i]);
	printf("rings:     %s of trace and %s of sideband for each %s\n",
	       size_text(plan->aux_size).text, size_text(plan->data_size).text,
	       plan->per_thread ? "thread" : "CPU");
	if (plan->snapshot_size)
		printf("snapshots: %s\n", size_text(plan->snapshot_size).text);

	cpu_list_format(&plan->cpus, &text);
	printf("cpus:      %.*s\n", (int)text.size, text.data);
	for (size_t i = 0; i < plan->event_count; i++) {
		text.size = 0;
		list_flags(&plan->events[i], &text);
		printf("event:     %s (%.*s)\n", plan->events[i].name, (int)text.size, text.data);
	}
	bool failed = text.failed;
	text_free(&text);
	return failed ? error_no_memory() : NULL;
}

static struct hwt_error *report_hardware_plan(const struct record_plan *plan, bool json)
{
	if (!json)
		return print_hardware_plan(plan);

	struct text body = {0};
	struct hwt_error *error = plan->ops->describe(plan, NULL, &body);
	if (!error)
		error = print_json(body.failed ? NULL : hardware_json(plan, &body));
	text_free(&body);
	return error;
}

static struct hwt_error *report_emulation_plan(const struct emulation_plan *plan, bool json)
{
	if (json)
		return print_json(json_pack("{ss so s[] so sb so}", "pmu", plan->ops->pmu, "config",
					    hex_json(plan->config), "cpus", "filter",
					    string_json(plan->filters.text), "emulated", true,
					    "qemu", string_json(emulation_plan_qemu(plan))));
	print_basics(plan->ops->pmu, plan->config, plan->filters.text);
	printf("emulator:  %s\n", emulation_plan_qemu(plan));
	return NULL;
}

static void report_warnings(const struct record_plan *plan)
{
	for (size_t at = 0, length; at < plan->warnings.size; at += length) {
		length = strcspn(plan->warnings.data + at, "\n") + 1;
		fprintf(stderr, "hwtrace: warning: %.*s", (int)length, plan->warnings.data + at);
	}
	if (plan->has_shrunk)
		fprintf(stderr,
			"hwtrace: warning: the kernel refused larger rings, so they hold %s of trace and %s of sideband\n",
			size_text(plan->aux_size).text, size_text(plan->data_size).text);
	if (record_plan_may_miss_sync(plan))
		fprintf(stderr,
			"hwtrace: warning: a snapshot of %" PRIu64
			" bytes may hold no sync point, as they are "
			"%" PRIu64 " apart: raise -S or lower psb_period\n",
			plan->snapshot_size, plan->sync_period);
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Advises rings four times the size of those that overflowed. */
static void print_cure(const struct record_plan *plan, const struct record_outcome *outcome)
{
	const struct ring_sizes larger = {plan->data_size * (outcome->lost_records ? 4 : 1),
					  plan->aux_size * (outcome->truncations ? 4 : 1)};

	fprintf(stderr, ". To lose less, try -m %" PRIu64 "K,%" PRIu64 "K", larger.data / 1024,
		larger.aux / 1024);
	if (ring_cost(&plan->demand, larger) > plan->allowance)
		fprintf(stderr, " after ulimit -l %" PRIu64,
			ring_cost(&plan->demand, larger) / 1024);
	if (outcome->truncations)
		fputs(plan->filters.text ? ", a narrower --filter or -S" : ", --filter or -S",
		      stderr);
}

static void print_losses(const struct record_outcome *outcome)
{
	if (outcome->truncations)
		fprintf(stderr, "; trace was lost %" PRIu64 " time%s", outcome->truncations,
			plural(outcome->truncations));
	if (outcome->lost_records)
		fprintf(stderr, "; %" PRIu64 " sideband record%s lost", outcome->lost_records,
			outcome->lost_records == 1 ? " was" : "s were");
}

static void print_files(const struct file_count *files)
{
	plain_text_print(files->first, stderr);
	if (files->count > 1)
		fprintf(stderr, " (and %zu more)", files->count - 1);
}

static void print_unverified(const struct file_count *files, const char *trouble)
{
	if (!files->count)
		return;
	fputs("hwtrace: warning: ", stderr);
	print_files(files);
	fprintf(stderr, ": %s\n", trouble);
}

/* The closing line. `plan` is NULL after emulation. */
static void report_outcome(const struct record_request *request, const struct record_plan *plan,
			   const struct record_outcome *outcome)
{
	print_unverified(
		&outcome->unverified.uncached,
		"it could not be copied to the build-id cache, so decoding needs the file itself");
	print_unverified(
		&outcome->unverified.jit_files,
		"what a JIT writes in a container stays there: keep it, and name its root with --symfs");
	fprintf(stderr, "hwtrace: recorded %s of %strace", size_text(outcome->trace_bytes).text,
		plan ? "" : "emulated ");
	if (request->snapshots)
		fprintf(stderr, " in %" PRIu64 " snapshot%s", outcome->snapshots,
			plural(outcome->snapshots));
	fprintf(stderr, " to %s (%s)", request->output, size_text(outcome->file_bytes).text);
	if (outcome->unverified.unread.count) {
		fputs("; the code of ", stderr);
		print_files(&outcome->unverified.unread);
		fputs(" was out of reach, and is not kept", stderr);
	}
	if (outcome->truncations || outcome->lost_records) {
		print_losses(outcome);
		if (plan)
			print_cure(plan, outcome);
	} else if (!outcome->cut_short && !outcome->untraced.count &&
		   !outcome->unverified.unread.count) {
		fputs("; nothing was lost", stderr);
	}
	untraced_print(&outcome->untraced, stderr);
	fputc('\n', stderr);
}

enum {
	MAX_ZSTD_LEVEL = 22,
	USUAL_AUX_SAMPLE_SIZE = 4096,
	/* As a shell reports a death by signal. */
	EXIT_SIGNAL_BASE = 128,
};

#define MAX_RING_SIZE (UINT64_C(1) << 40)

struct record_arguments {
	struct record_request request;
	struct text filter;
	bool emulate, dry_run, json, quiet, no_cache;
};

static struct hwt_error *take_event(void *target, const char *argument)
{
	if (*(const char **)target)
		return error_new(HWT_ERROR_USAGE,
				 "further -e events are not supported: name one trace event");
	return take_string(target, argument);
}

static struct hwt_error *take_filter(void *target, const char *argument)
{
	struct text *filter = target;
	text_printf(filter, "%s%s", filter->size ? "," : "", argument);
	return filter->failed ? error_no_memory() : NULL;
}

/* A number with B, K, M or G after it, or else a count of `unit`s, that ends at `end`. */
static struct hwt_error *parse_size(const char *text, const char *end, uint64_t unit,
				    uint64_t *size)
{
	static const char suffixes[] = "BKMG";
	char *rest;
	uint64_t count = strtoull(text, &rest, strncasecmp(text, "0x", 2) ? 10 : 16);
	const char *suffix =
		rest + 1 == end ? strchr(suffixes, toupper((unsigned char)*rest)) : NULL;

	if (suffix)
		unit = UINT64_C(1) << 10 * (suffix - suffixes);
	if (!isdigit((unsigned char)*text) || (rest != end && !suffix))
		return error_new(HWT_ERROR_USAGE, "not a number, or a size such as 16M");
	if (!count || count > MAX_RING_SIZE / unit)
		return error_new(HWT_ERROR_USAGE, "a size is more than 0 and at most 1024G");
	*size = count * unit;
	return NULL;
}

static struct hwt_error *take_ring_sizes(void *target, const char *argument)
{
	struct record_request *request = target;
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	const char *comma = strchrnul(argument, ',');
	struct hwt_error *error = NULL;

	if (*argument != ',')
		error = parse_size(argument, comma, page, &request->data_size);
	if (!error && *comma)
		error = parse_size(comma + 1, comma + strlen(comma), page, &request->aux_size);
	return error;
}

/* perf's `e` asks for a snapshot at exit, which is always taken. */
static struct hwt_error *take_snapshots(void *target, const char *argument)
{
	struct record_request *request = target;
	const char *size = argument ? argument + (*argument == 'e') : "";

	request->snapshots = true;
	return *size ? parse_size(size, size + strlen(size), 1, &request->snapshot_size) : NULL;
}

static struct hwt_error *take_aux_sample(void *target, const char *argument)
{
	*(uint64_t *)target = USUAL_AUX_SAMPLE_SIZE;
	return argument ? parse_size(argument, argument + strlen(argument), 1, target) : NULL;
}

static struct hwt_error *take_period(void *target, const char *argument)
{
	struct hwt_error *error = parse_numbers(argument, 1, INT64_MAX, target);
	return error || *(uint64_t *)target ? error
					    : error_new(HWT_ERROR_USAGE, "it must be more than 0");
}

static struct hwt_error *take_frequency(void *target, const char *argument)
{
	*(uint64_t *)target = UINT64_MAX;
	return strcmp(argument, "max") ? take_period(target, argument) : NULL;
}

static struct hwt_error *take_frame_pointers(void *target, const char *argument)
{
	(void)argument;
	return take_string(target, "fp");
}

static struct hwt_error *take_level(void *target, const char *argument)
{
	uint64_t level = 1;
	struct hwt_error *error =
		argument ? parse_numbers(argument, 1, MAX_ZSTD_LEVEL, &level) : NULL;
	*(int *)target = (int)level;
	return error;
}

static struct hwt_error *refuse(void *target, const char *argument)
{
	(void)target;
	(void)argument;
	return error_new(HWT_ERROR_USAGE, "this option of perf's is not supported");
}

#define REQUEST(member) offsetof(struct record_arguments, request.member)
#define ARGUMENT(member) offsetof(struct record_arguments, member)

static const struct cli_option trace_options[] = {
	{"event", 'e', "EVENT",
	 "intel_pt/TERMS/uk or cs_etm/@SINK,TERMS/uk\n(default: this machine's, in user space)",
	 take_event, REQUEST(event)},
	{"filter", 0, "FILTERS",
	 "trace only some code, as in 'filter main @ ./app';\nalso start, stop and tracestop",
	 take_filter, ARGUMENT(filter)},
	{"kallsyms", 0, "FILE", "the kernel's symbols, for --filter", take_string,
	 REQUEST(kallsyms)},
	{"emulate", 0, NULL, "run the command under QEMU: needs no trace hardware", take_flag,
	 ARGUMENT(emulate)},
	{"timestamp", 'T', NULL, "keep times with --per-thread too", take_flag, REQUEST(timestamp)},
	{"snapshot", 'S', "[SIZE]", "keep only the latest trace, on SIGUSR2 and at exit",
	 take_snapshots, ARGUMENT(request)},
	{"control", 0, "CHANNEL",
	 "take enable, disable, snapshot and stop from\nfifo:CTL[,ACK] or fd:CTL[,ACK]",
	 take_string, REQUEST(control)},
	{"mmap-pages", 'm', "DATA[,AUX]", "the rings' sizes, in pages or with B, K, M or G",
	 take_ring_sizes, ARGUMENT(request)},
	{0},
};

static const struct cli_option sampling_options[] = {
	{"count", 'c', "N", "take a sample of every Nth event", take_period,
	 REQUEST(sampling.period)},
	{"freq", 'F', "HZ", "take so many samples a second, or max (default: 4000)", take_frequency,
	 REQUEST(sampling.frequency)},
	{"stacks", 'g', NULL, "add call chains to them, as --call-graph fp", take_frame_pointers,
	 REQUEST(sampling.call_graph)},
	{"call-graph", 0, "MODE", "fp[,DEPTH], dwarf[,BYTES] or lbr", take_string,
	 REQUEST(sampling.call_graph)},
	{"aux-sample", 0, "[SIZE]",
	 "keep only the trace before each sample of the\ntrace's group (default: 4096 bytes)",
	 take_aux_sample, REQUEST(sampling.aux_size)},
	{"switch-events", 0, NULL, "record context switches, also where the trace\nneeds none",
	 take_flag, REQUEST(switch_events)},
	{0},
};

static const struct cli_option target_options[] = {
	{"pid", 'p', "PID,...", "running processes", take_string, REQUEST(pids)},
	{"tid", 't', "TID,...", "running threads", take_string, REQUEST(tids)},
	{"all-cpus", 'a', NULL, "everything, on all online CPUs", take_flag, REQUEST(all_cpus)},
	{"cpu", 'C', "CPUS", "everything on these CPUs, as in 0-3,8", take_string, REQUEST(cpus)},
	{"per-thread", 0, NULL,
	 "a ring for each thread, not each CPU; new threads\nare not followed", take_flag,
	 REQUEST(per_thread)},
	{0},
};

static const struct cli_option output_options[] = {
	{"output", 'o', "FILE", "the recording (default: perf.data)", take_string, REQUEST(output)},
	{"kcore", 0, NULL, "make it a folder, with a copy of the kernel's code", take_flag,
	 REQUEST(kcore)},
	{"compression-level", 'z', "[LEVEL]", "compress the sideband with zstd (default level: 1)",
	 take_level, REQUEST(compression)},
	{"no-buildid-cache", 'N', NULL, "keep no copies of the binaries in --buildid-dir",
	 take_flag, ARGUMENT(no_cache)},
	{"no-buildid", 'B', NULL, "not supported: build ids are always stored", refuse, 0},
	{"quiet", 'q', NULL, "print nothing but errors", take_flag, ARGUMENT(quiet)},
	{"dry-run", 0, NULL, "print the plan, and record nothing", take_flag, ARGUMENT(dry_run)},
	{"json", 0, NULL, "print that plan as one JSON object", take_flag, ARGUMENT(json)},
	{0},
};

static struct hwt_error *parse_arguments(int argc, char **argv, struct record_arguments *arguments)
{
	const struct option_group groups[] = {{"Trace", trace_options, arguments},
					      {"Other events", sampling_options, arguments},
					      {"Instead of the command", target_options, arguments},
					      {"Output", output_options, arguments}};
	const struct usage usage = {
		.synopsis = "record [OPTIONS] [--] [COMMAND ...]",
		.description =
			"Records a trace, until the command ends or Ctrl-C. Without -e, the command "
			"is\nemulated if the trace hardware is missing or cannot be used.",
		.examples =
			"  hwtrace record -- ls -l\n"
			"  hwtrace record -e intel_pt/cyc/u --filter 'filter main @ ./app' ./app\n"
			"  hwtrace record -e cs_etm/@tmc_etr0/u -S -p 1234\n",
		.groups = groups,
		.group_count = ARRAY_SIZE(groups),
		.has_operands = true,
	};

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (error)
		return error;
	if (arguments->json && !arguments->dry_run)
		return error_new(HWT_ERROR_USAGE, "--json needs --dry-run");

	arguments->request.command = optind < argc ? argv + optind : NULL;
	arguments->request.filter = arguments->filter.data;
	if (arguments->no_cache)
		arguments->request.build_id_directory = NULL;
	return NULL;
}

static struct hwt_error *show_hardware_plan(const struct record_arguments *arguments,
					    struct record_plan *plan)
{
	struct hwt_error *error = hardware_try(plan);
	if (error)
		return error;
	if (!arguments->quiet)
		report_warnings(plan);
	return report_hardware_plan(plan, arguments->json);
}

static struct hwt_error *record_on_hardware(const struct record_arguments *arguments,
					    struct record_outcome *outcome)
{
	struct record_plan plan;
	struct hwt_error *error = record_plan_make(&arguments->request, &plan);

	if (!error && arguments->dry_run)
		error = show_hardware_plan(arguments, &plan);
	else if (!error)
		error = hardware_record(&plan, arguments->quiet ? NULL : report_warnings, outcome);
	if (!error && !arguments->dry_run && !arguments->quiet)
		report_outcome(&arguments->request, &plan, outcome);
	record_plan_free(&plan);
	return error;
}

/* `obstacle` is why the hardware is not used, or NULL if the user asked for emulation. */
static struct hwt_error *record_emulated(const struct record_arguments *arguments,
					 const char *obstacle, struct record_outcome *outcome)
{
	struct emulation_plan plan;
	struct hwt_error *error = emulation_plan(&arguments->request, &plan);

	if (obstacle)
		error = error_wrap(error, "%s, and emulation cannot stand in", obstacle);
	if (!error && obstacle && !arguments->quiet)
		fprintf(stderr, "hwtrace: %s, so the command is emulated\n", obstacle);
	if (!error)
		error = arguments->dry_run ? report_emulation_plan(&plan, arguments->json)
					   : emulation_record(&plan, outcome);
	if (!error && !arguments->dry_run && !arguments->quiet)
		report_outcome(&arguments->request, NULL, outcome);
	if (*outcome->lack)
		fprintf(stderr, "hwtrace: %s\n", outcome->lack);
	emulation_plan_free(&plan);
	return error;
}

/* An event names the hardware, so with one there is no emulation unasked. */
static struct hwt_error *record_somehow(const struct record_arguments *arguments,
					struct record_outcome *outcome)
{
	if (arguments->emulate)
		return record_emulated(arguments, NULL, outcome);

	struct hwt_error *obstacle = record_on_hardware(arguments, outcome);
	if (!obstacle || obstacle->code != ERROR_NO_HARDWARE || arguments->request.event)
		return obstacle;
	*outcome = (struct record_outcome){.wait_status = -1};
	struct hwt_error *error = record_emulated(arguments, obstacle->message, outcome);
	error_free(obstacle);
	return error;
}

static struct hwt_error *record(int argc, char **argv, struct record_arguments *arguments,
				struct record_outcome *outcome)
{
	struct text line = {0};
	text_printf(&line, "%s", program_invocation_name);
	for (int i = 0; i < argc; i++)
		text_printf(&line, " %s", argv[i]);
	arguments->request.command_line = line.data;

	struct hwt_error *error =
		line.failed ? error_no_memory() : parse_arguments(argc, argv, arguments);
	if (!error)
		error = record_somehow(arguments, outcome);
	text_free(&line);
	return error;
}

static int exit_status_of(int wait_status)
{
	if (wait_status == -1)
		return EXIT_DONE;
	return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
					: WEXITSTATUS(wait_status);
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	struct record_arguments arguments = {
		.request = {.output = "perf.data",
			    .build_id_directory = global->build_id_directory}};
	struct record_outcome outcome = {.wait_status = -1};
	struct hwt_error *error = record(argc, argv, &arguments, &outcome);

	text_free(&arguments.filter);
	if (error) {
		error_free(outcome.cut_short);
		return error;
	}
	if (outcome.cut_short)
		return error_wrap(outcome.cut_short, "the recording ends early");
	if (exit_status_of(outcome.wait_status))
		exit(exit_status_of(outcome.wait_status));
	return NULL;
}

const struct command record_command = {"record", "record a trace, on hardware or emulated", run};
