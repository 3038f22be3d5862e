#include "analysis/stacks/emulated_time.h"

#include <string.h>

static bool is_system_call(const struct block *block, const struct mark *mark)
{
	if (mark->flags & BRANCH_SYSTEM)
		return true;
	if ((mark->flags & BRANCH_ASYNC) || block->kind != INSN_INTERRUPT || !block->mapping)
		return false;

	/* This is i386's way. INT3 and its like raise a signal instead. */
	struct bytes code = mapping_code(block->mapping, mark->from);
	return code.size >= 2 && !memcmp(code.data, "\xcd\x80", 2);
}

/*
 * What follows a snapshot may be from much later. Arm's trace does not show that, but a snapshot's
 * AUX records bear the time that their thread had reached.
 */
static bool ends_snapshot(const struct recording *recording, const struct call_thread *thread)
{
	const struct sideband_entry *records = recording->sideband.items;
	moment_t at = 0, high = recording->sideband.count;

	while (at < high) {
		moment_t middle = at + (high - at) / 2;
		if (records[middle].time < thread->trace_ns)
			at = middle + 1;
		else
			high = middle;
	}
	for (; at < recording->sideband.count && records[at].time == thread->trace_ns; at++)
		if (recording_record_type(recording, at) == PERF_RECORD_AUX)
			return true;
	return false;
}

void emulated_time_stop(struct stack *stack, const struct recording *recording,
			const struct block *block, const struct mark *mark)
{
	bool waits = is_system_call(block, mark) && !(recording->snapshots && mark->ends_fragment &&
						      ends_snapshot(recording, &stack->thread));

	stack->waits_since = waits ? stack->thread.trace_ns : 0;
}

void emulated_time_resume(struct stack *stack, const struct recording *recording,
			  const struct arrival *arrival, uint64_t ns)
{
	struct call_thread *thread = &stack->thread;
	uint64_t since = stack->waits_since;
	int32_t tid = thread->context.task.tid;

	stack->waits_since = 0;
	/* A thread that turns up elsewhere has run while tracing was disabled. */
	if (!since || ns < since || !stack_expects(stack, arrival))
		return;
	thread->now.ns += ns - since + emulation_log_waited(recording, tid, ns) -
			  emulation_log_waited(recording, tid, since);
}
