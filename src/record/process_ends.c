#include "record/process_ends.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

static void store(struct perf_writer *writer, uint64_t event_id, const struct process_end *end)
{
	uint8_t bytes[PROCESS_END_SIZE];

	process_end_put(end, bytes);
	perf_write_own(writer, event_id, OWN_RECORD_PROCESS_END,
		       (struct bytes){bytes, sizeof(bytes)});
}

void process_ends_note(struct process_ends *ends, struct perf_writer *writer, uint64_t event_id,
		       const struct workload *workload, struct process_end death)
{
	struct process_end *end = death.pid == workload->pid ? &ends->command : &ends->child;

	/* Another thread can fault too before the first has brought the process down. */
	if (end->pid == death.pid || !signal_is_crash(death.signal))
		return;
	*end = death;
	if (end == &ends->child)
		store(writer, event_id, end);
}

void process_ends_finish(struct process_ends *ends, struct perf_writer *writer, uint64_t event_id,
			 const struct workload *workload)
{
	struct process_end *end = &ends->command;
	int status = workload->wait_status;

	if (status == -1) {
		*end = (struct process_end){0};
		return;
	}
	if (!WIFSIGNALED(status))
		*end = (struct process_end){.status = WEXITSTATUS(status)};
	else if (end->signal != (uint32_t)WTERMSIG(status))
		*end = (struct process_end){.signal = WTERMSIG(status)};
	end->pid = workload->pid;
	end->is_command = true;
	store(writer, event_id, end);
}

void process_ends_print(const struct process_ends *ends, const char *output, FILE *out)
{
	if (signal_is_crash(ends->command.signal))
		fprintf(out, ". The command was killed by %s",
			signal_name(ends->command.signal).text);
	else if (ends->child.pid)
		fprintf(out, ". Process %" PRId32 " was killed by %s", ends->child.pid,
			signal_name(ends->child.signal).text);
	else
		return;

	bool needs_path = strcmp(output, "perf.data") != 0 && strcmp(output, "-") != 0;
	fprintf(out, ": `hwtrace last%s%s` shows how", needs_path ? " -i " : "",
		needs_path ? output : "");
}
