#include "analysis/ending/last_turns.h"

#include "analysis/stacks/calls.h"

enum {
	/* A dying thread sleeps a few times at most. One that woke more often has run unseen. */
	MOST_WAKEUPS = 8,
};

struct dying_process {
	/* When the last of its threads was stopped, and when one first slept or exited after. */
	uint64_t stopped_at, doomed_at;
	const struct last_turns *first_awake;
};

bool last_turns_are_known(const struct session *session)
{
	const struct recording *recording = session->recording;

	return recording->switches >= SWITCH_PER_TASK && recording->timed &&
	       !recording->has_coarse_time && calls_are_timed(session) &&
	       !recording_is_emulated(recording);
}

static void begin_turn(struct last_turns *thread, uint64_t ns)
{
	thread->on_cpu_since = ns;
	thread->wakeups += thread->has_slept;
	if (thread->has_slept && !thread->woke_at && ns > thread->process->stopped_at)
		thread->woke_at = ns;
	thread->has_slept = false;
}

static void end_turn(struct last_turns *thread, const struct record *record)
{
	struct dying_process *process = thread->process;

	thread->has_exited = record->type == PERF_RECORD_EXIT;
	thread->has_slept =
		!thread->has_exited && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
	if ((thread->has_exited || thread->has_slept) && record->time > process->stopped_at)
		process->doomed_at = MIN(process->doomed_at, record->time);

	uint64_t end = MIN(record->time, process->doomed_at);
	thread->busy_ns += end - MIN(end, thread->on_cpu_since);
	thread->on_cpu_since = UINT64_MAX;
}

static void follow_switches(const struct recording *recording, const struct table *by_id)
{
	const uint32_t types = 1U << PERF_RECORD_SWITCH | 1U << PERF_RECORD_SWITCH_CPU_WIDE |
			       1U << PERF_RECORD_EXIT;
	struct record record;

	for (moment_t at = 0; recording_find(recording, types, &at, &record); at++) {
		bool is_exit = record.type == PERF_RECORD_EXIT;
		struct last_turns *thread =
			table_get(by_id, is_exit ? record.task.tid : record.tid, 0);

		if (!thread || thread->has_exited || record.time <= thread->stopped_at)
			continue;
		if (is_exit || record.misc & PERF_RECORD_MISC_SWITCH_OUT)
			end_turn(thread, &record);
		else
			begin_turn(thread, record.time);
	}
}

static void give_scores(struct last_turns **threads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct last_turns *thread = threads[i];
		const struct last_turns **first = &thread->process->first_awake;
		if (thread->woke_at && thread->wakeups <= MOST_WAKEUPS &&
		    (!*first || thread->woke_at < (*first)->woke_at))
			*first = thread;
	}
	for (size_t i = 0; i < count; i++) {
		struct last_turns *thread = threads[i];
		bool may_be_it = thread == thread->process->first_awake ||
				 (!thread->woke_at && thread->wakeups <= MOST_WAKEUPS);
		thread->score = may_be_it ? thread->busy_ns + 1 : 0;
		thread->process = NULL;
	}
}

bool last_turns_score(const struct recording *recording, struct last_turns **threads, size_t count)
{
	struct dying_process *processes = calloc(count + 1, sizeof(*processes)), *process = NULL;
	struct table by_id = {0};
	bool fits = processes;

	for (size_t i = 0; fits && i < count; i++) {
		struct last_turns *thread = threads[i];
		if (!process || thread->pid != threads[i - 1]->pid)
			process = &processes[i];
		process->stopped_at = MAX(process->stopped_at, thread->stopped_at);
		process->doomed_at = UINT64_MAX;
		thread->process = process;
		thread->on_cpu_since = thread->stopped_at;
		fits = table_put(&by_id, thread->tid, 0, thread);
	}
	if (fits && count) {
		follow_switches(recording, &by_id);
		give_scores(threads, count);
	}
	table_free(&by_id);
	free(processes);
	return fits;
}
