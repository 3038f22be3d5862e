#include "record/hardware/hardware.h"

#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "record/control.h"
#include "record/hardware/events.h"
#include "record/hardware/hotplug.h"
#include "record/hardware/procfs.h"
#include "record/workload.h"

/* The first entries of the poll set. One for each ring follows. */
enum {
	POLL_SIGNALS,
	POLL_CONTROL,
	POLL_RINGS,
};

struct recorder {
	struct record_plan *plan;
	struct workload workload;
	struct control control;
	task_list tasks;
	struct event_set events;
	struct hotplug hotplug;
	struct perf_writer *writer;
	struct census census;

	/* Whether the user wants the trace on. The kernel turns it off when a ring is full. */
	bool tracing;
	bool done, command_has_ended;
	struct ring_losses losses;
	uint64_t snapshots;
	time_t flushed_at;
	/* How long we next wait for news. */
	int wait_ms;
};

static bool attaches(const struct record_request *request)
{
	return request->pids || request->tids;
}

static bool follows_command(const struct recorder *recorder)
{
	return recorder->plan->events[PLAN_TRACE_EVENT].attr.enable_on_exec;
}

/* Beside -p, -t or -a, a command only sets how long the recording lasts. */
static struct hwt_error *find_tasks(const struct record_plan *plan, pid_t command, task_list *tasks)
{
	if (plan->cpu_wide)
		return NULL;
	if (attaches(plan->request))
		return procfs_find_tasks(plan->request->pids, plan->request->tids, tasks);
	return vector_push(tasks, (struct live_task){command, command}) ? NULL : error_no_memory();
}

struct hwt_error *hardware_try(struct record_plan *plan)
{
	if (!sysfs_is_live())
		return event_set_foresee(plan);

	struct event_set events = {0};
	task_list tasks = {0};
	/* We stand in for the command, whose trace would start only with an exec. */
	struct hwt_error *error = find_tasks(plan, getpid(), &tasks);
	if (!error)
		error = event_set_open(&events, plan, &tasks);
	event_set_close(&events);
	vector_free(&tasks);
	return error;
}

static struct hwt_error *open_events(struct recorder *recorder)
{
	const struct record_request *request = recorder->plan->request;
	struct hwt_error *error = request->command
					  ? workload_start(&recorder->workload, request->command,
							   NULL, request->output)
					  : NULL;
	if (!error)
		error = find_tasks(recorder->plan, recorder->workload.pid, &recorder->tasks);
	recorder->hotplug = (struct hotplug){.events = &recorder->events,
					     .census = &recorder->census,
					     .tasks = &recorder->tasks};
	if (!error)
		error = hotplug_begin(&recorder->hotplug, &recorder->plan->online_cpus);
	return error ? error : event_set_open(&recorder->events, recorder->plan, &recorder->tasks);
}

static struct hwt_error *open_writer(struct recorder *recorder)
{
	const struct record_plan *plan = recorder->plan;
	struct perf_writer_options options = {
		.path = plan->request->output,
		.keep_old = true,
		.with_kcore = plan->request->kcore,
		.compression = plan->request->compression,
		.command_line = plan->request->command_line,
		.build_id_directory = plan->request->build_id_directory,
		.must_not_wait = true,
	};
	struct hwt_error *error = event_set_describe(&recorder->events, &options);
	return error ? error : perf_writer_open(&options, &recorder->writer);
}

static struct hwt_error *describe_trace(struct recorder *recorder)
{
	const struct record_plan *plan = recorder->plan;
	struct timebase timebase;
	bool has_time = ring_timebase(&recorder->events.rings.items[0].ring, &timebase);
	if (has_time)
		perf_writer_time_conv(recorder->writer, &timebase);

	struct text body = {0};
	struct hwt_error *error = plan->ops->describe(plan, has_time ? &timebase : NULL, &body);
	if (!error)
		perf_writer_auxtrace_info(recorder->writer, plan->spec.protocol->kind, &body);
	text_free(&body);
	return error;
}

/* For made-up records. Readers take id 0 for the first event, and time 0 as before all else. */
static struct sample_id blank_stamp(const struct record_plan *plan)
{
	return (struct sample_id){.sample_type = plan->events[PLAN_TRACE_EVENT].attr.sample_type};
}

static struct hwt_error *describe_kernel(struct recorder *recorder)
{
	const char *kcore_directory = perf_writer_kcore_directory(recorder->writer);
	bool needs_code =
		!recorder->plan->events[PLAN_TRACE_EVENT].attr.exclude_kernel || kcore_directory;
	if (!needs_code && !record_plan_samples_kernel(recorder->plan))
		return NULL;
	struct sample_id stamp = blank_stamp(recorder->plan);
	struct hwt_error *error = procfs_describe_kernel(recorder->writer, &stamp);
	/* Samples are of use even where the kernel hides its addresses. */
	if (!needs_code) {
		error_free(error);
		return NULL;
	}
	return error || !kcore_directory ? error : procfs_copy_kernel(kcore_directory);
}

static struct hwt_error *describe_tasks(struct recorder *recorder)
{
	struct sample_id stamp = blank_stamp(recorder->plan);
	if (follows_command(recorder)) {
		/* Its name and mappings will come with the exec, but the trace starts before. */
		stamp.pid = stamp.tid = recorder->workload.pid;
		perf_write_comm(recorder->writer, &stamp, "hwtrace-exec", false);
		return NULL;
	}
	struct hwt_error *error =
		recorder->plan->cpu_wide ? procfs_all_tasks(&recorder->tasks) : NULL;
	if (!error)
		procfs_describe_tasks(&recorder->tasks, recorder->writer, &stamp);
	return error;
}

static void start_event(struct recorder *recorder, size_t kind)
{
	if (!recorder->plan->events[kind].attr.enable_on_exec)
		event_set_switch(&recorder->events, kind, true);
}

/* The sideband is on before /proc is read, so that no mapping falls between the two. */
static struct hwt_error *start(struct recorder *recorder, plan_listener *on_ready)
{
	struct hwt_error *error = open_events(recorder);
	if (error)
		return error;
	if (on_ready)
		on_ready(recorder->plan);
	if ((error = open_writer(recorder)) || (error = describe_trace(recorder)) ||
	    (error = describe_kernel(recorder)))
		return error;
	recorder->census.writer = recorder->writer;
	recorder->census.event_id = recorder->events.ids[PLAN_TRACE_EVENT].items[0].id;
	census_begin(&recorder->census, &recorder->tasks);
	for (size_t kind = PLAN_TRACKING_EVENT; kind < recorder->plan->event_count; kind++)
		if (!recorder->plan->events[kind].takes_samples)
			start_event(recorder, kind);
	error = describe_tasks(recorder);
	if (error)
		return error;
	start_event(recorder, PLAN_TRACE_EVENT);
	if (!follows_command(recorder))
		event_set_switch_samplers(&recorder->events, true);
	recorder->tracing = true;
	return recorder->workload.running ? workload_release(&recorder->workload) : NULL;
}

/* False if there is nothing in it. */
static bool write_trace(struct recorder *recorder, const struct written_trace *trace)
{
	if (trace->pieces[0].size)
		perf_writer_auxtrace(recorder->writer, trace);
	return trace->pieces[0].size;
}

/*
 * The kernel stops an event that has no room, and does not always say so. Linux 6.12 marks it as
 * off only when it next leaves its CPU, and ignores enabling until then. So a full ring's events
 * are disabled first, and from then on enabled at each visit, as the mark can still come late.
 */
static void keep_tracing(struct event_ring *shared, bool made_room, bool was_full)
{
	shared->has_overflowed |= was_full;
	if (was_full)
		event_ring_switch(shared, PLAN_TRACE_EVENT, false);
	if (made_room || shared->has_overflowed)
		event_ring_switch(shared, PLAN_TRACE_EVENT, true);
}

/* The trace is marked off first, so that the records about it precede it even in a cut file. */
static void drain_ring(struct recorder *recorder, struct event_ring *shared)
{
	struct ring *ring = &shared->ring;
	bool streams = ring->aux && !record_plan_overwrites(recorder->plan);
	struct written_trace trace = streams ? ring_take_trace(ring) : (struct written_trace){0};
	uint64_t alarms = recorder->losses.alarms;
	ring_copy_records(ring, recorder->writer, &recorder->losses, &recorder->census);

	bool made_room = write_trace(recorder, &trace);
	bool was_full = made_room && ring_release_trace(ring, &recorder->losses);
	was_full |= recorder->losses.alarms > alarms;
	if (recorder->tracing)
		keep_tracing(shared, made_room, was_full);
}

static void drain(struct recorder *recorder)
{
	vector_for_each(shared, &recorder->events.rings)
		drain_ring(recorder, shared);
	perf_writer_finish_round(recorder->writer);
}

/* Turning the trace off also flushes the hardware and brings the heads up to date. */
static void set_tracing(struct recorder *recorder, bool on)
{
	recorder->tracing = on;
	event_set_switch(&recorder->events, PLAN_TRACE_EVENT, on);
}

static void take_snapshot(struct recorder *recorder)
{
	if (!recorder->plan->snapshot_size)
		return;
	bool was_tracing = recorder->tracing;
	set_tracing(recorder, false);
	bool has_trace = false;
	vector_for_each(shared, &recorder->events.rings) {
		ring_copy_records(&shared->ring, recorder->writer, &recorder->losses,
				  &recorder->census);
		if (shared->ring.aux) {
			struct written_trace trace =
				ring_take_snapshot(&shared->ring, recorder->plan);
			has_trace |= write_trace(recorder, &trace);
		}
	}
	recorder->snapshots += has_trace;
	if (was_tracing)
		set_tracing(recorder, true);
	perf_writer_flush(recorder->writer);
}

static void obey_control(struct recorder *recorder)
{
	enum control_command command = control_next(&recorder->control);
	if (command == CONTROL_ENABLE || command == CONTROL_DISABLE) {
		set_tracing(recorder, command == CONTROL_ENABLE);
		event_set_switch_samplers(&recorder->events, command == CONTROL_ENABLE);
	} else if (command == CONTROL_SNAPSHOT) {
		take_snapshot(recorder);
	} else if (command == CONTROL_STOP) {
		recorder->done = true;
	}
	if (command)
		control_acknowledge(&recorder->control);
}

static void obey_signals(struct recorder *recorder)
{
	unsigned events = workload_events(&recorder->workload);
	if (events & WORKLOAD_SNAPSHOT)
		take_snapshot(recorder);
	recorder->command_has_ended = events & WORKLOAD_EXITED && follows_command(recorder);
	if (events & (WORKLOAD_EXITED | WORKLOAD_INTERRUPTED))
		recorder->done = true;
}

/*
 * A ring wakes us only as it fills, but a mapped file can soon be out of reach. To be woken
 * for each record would slow down every context switch. So we look often, and most often just after
 * a mapping or a fork, as they come in bursts.
 */
static void pace(struct recorder *recorder, bool saw_changes)
{
	const int longest_wait_ms = 10;
	recorder->wait_ms = saw_changes ? 1 : MIN(recorder->wait_ms + 1, longest_wait_ms);
}

static struct hwt_error *await_news(struct recorder *recorder, struct pollfd *fds)
{
	struct event_set *events = &recorder->events;
	fds[POLL_SIGNALS] = (struct pollfd){.fd = recorder->workload.fd, .events = POLLIN};
	fds[POLL_CONTROL] = (struct pollfd){.fd = recorder->control.fd, .events = POLLIN};
	for (size_t i = 0; i < events->rings.count; i++)
		fds[POLL_RINGS + i] = (struct pollfd){.fd = event_ring_fd(&events->rings.items[i]),
						      .events = POLLIN};
	if (poll(fds, POLL_RINGS + events->rings.count, recorder->wait_ms) < 0 && errno != EINTR)
		return error_os("cannot wait for the trace");

	for (size_t i = 0; i < events->rings.count; i++)
		if (fds[POLL_RINGS + i].revents & (POLLHUP | POLLERR))
			events->rings.items[i].watched++;
	if (attaches(recorder->plan->request) && !recorder->plan->cpu_wide &&
	    !event_set_has_tasks(events))
		recorder->done = true;
	return NULL;
}

static void flush_each_second(struct recorder *recorder)
{
	time_t now = time(NULL);
	if (now != recorder->flushed_at)
		perf_writer_flush(recorder->writer);
	recorder->flushed_at = now;
}

static struct hwt_error *run(struct recorder *recorder)
{
	struct pollfd *fds = calloc(POLL_RINGS + recorder->events.rings.count, sizeof(*fds));
	if (!fds)
		return error_no_memory();
	struct hwt_error *error = NULL;
	while (!recorder->done && !perf_writer_has_stopped(recorder->writer) &&
	       !(error = await_news(recorder, fds))) {
		uint64_t changes = recorder->census.changes;
		drain(recorder);
		pace(recorder, recorder->census.changes > changes);
		hotplug_look(&recorder->hotplug, false);
		if (fds[POLL_SIGNALS].revents)
			obey_signals(recorder);
		if (fds[POLL_CONTROL].revents)
			obey_control(recorder);
		flush_each_second(recorder);
	}
	free(fds);
	return error;
}

static struct hwt_error *finish(struct recorder *recorder, struct record_outcome *outcome)
{
	set_tracing(recorder, false);
	for (size_t kind = PLAN_TRACKING_EVENT; kind < recorder->plan->event_count; kind++)
		event_set_switch(&recorder->events, kind, false);
	take_snapshot(recorder);
	drain(recorder);
	hotplug_look(&recorder->hotplug, true);
	event_set_write_losses(&recorder->events, recorder->writer, &recorder->losses);
	census_finish(&recorder->census, recorder->command_has_ended);
	if (recorder->census.out_of_memory && !outcome->cut_short)
		outcome->cut_short = error_no_memory();

	struct perf_writer_totals totals;
	struct hwt_error *error = perf_writer_finish(recorder->writer, &totals);
	outcome->trace_bytes = totals.trace_bytes + recorder->losses.sampled_trace;
	outcome->file_bytes = totals.file_bytes;
	outcome->unverified = totals.unverified;
	outcome->snapshots = recorder->snapshots;
	outcome->truncations = recorder->losses.truncations;
	outcome->collisions = recorder->losses.collisions;
	outcome->was_refused = recorder->losses.was_refused;
	outcome->samples = recorder->losses.samples;
	outcome->throttles = recorder->losses.throttles;
	outcome->lost_records = recorder->losses.lost_records;
	if (outcome->cut_short)
		error_free(totals.cut_short);
	else
		outcome->cut_short = totals.cut_short;
	return error;
}

struct hwt_error *hardware_record(struct record_plan *plan, plan_listener *on_ready,
				  struct record_outcome *outcome)
{
	*outcome = (struct record_outcome){.wait_status = -1};
	struct recorder recorder = {.plan = plan,
				    .census = {.plan = plan, .untraced = &outcome->untraced}};
	/* First, so that it cannot mistake a descriptor of ours for one that we were handed. */
	struct hwt_error *error = control_open(&recorder.control, plan->request->control);
	if (!error) {
		if (!(error = workload_open(&recorder.workload)) &&
		    !(error = start(&recorder, on_ready))) {
			outcome->cut_short = run(&recorder);
			error = finish(&recorder, outcome);
		}
		event_set_close(&recorder.events);
		perf_writer_free(recorder.writer);
		hotplug_free(&recorder.hotplug);
		census_free(&recorder.census);
		vector_free(&recorder.tasks);
		workload_close(&recorder.workload);
		outcome->wait_status = recorder.workload.wait_status;
	}
	control_close(&recorder.control);
	return error;
}
