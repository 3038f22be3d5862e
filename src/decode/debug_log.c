#include "decode/debug_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
	/* How much of the log before an error is kept. */
	BYTES_BEFORE_ERROR = 16384
};

/* The log holds the traced code. */
static FILE *create_private(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	if (!file && fd >= 0)
		close(fd);
	return file;
}

struct hwt_error *debug_log_open(struct debug_log *log, const char *file,
				 const struct log_options *options)
{
	log->name = options->to_stdout ? "the output" : file;
	log->out = options->to_stdout ? stdout : create_private(file);
	if (!log->out)
		return error_os("cannot create %s", file);
	/* Samples go to the same descriptor, and must not land inside a line. */
	if (options->to_stdout)
		setvbuf(stdout, NULL, _IOLBF, 0);
	log->lines =
		options->only_at_errors ? open_memstream(&log->held, &log->held_size) : log->out;
	return log->lines ? NULL : error_no_memory();
}

void debug_log_close(struct debug_log *log)
{
	if (log->lines && log->lines != log->out)
		fclose(log->lines);
	if (log->out && log->out != stdout)
		fclose(log->out);
	free(log->held);
}

static void log_mark(FILE *out, const struct graph *graph, const struct mark *mark)
{
	switch (mark->kind) {
	case MARK_TIME:
	case MARK_ESTIMATE:
		fprintf(out, "\t%s %" PRIu64 " ns\n",
			mark->kind == MARK_TIME ? "time" : "estimated time", mark->time.ns);
		break;
	case MARK_CYCLES:
		fprintf(out, "\t%" PRIu64 " cycles so far\n", mark->payload);
		break;
	case MARK_CONTEXT:
		fprintf(out, "\tthread %d/%d on cpu %d\n", mark->context.task.pid,
			mark->context.task.tid, mark->context.cpu);
		break;
	case MARK_MOVE:
		fprintf(out, "\tnow at %#" PRIx64 "\n", graph_block(graph, mark->block)->address);
		break;
	case MARK_BRANCH:
		fprintf(out, "\tbranch from %#" PRIx64 " to %#" PRIx64 ", flags %#x\n", mark->from,
			mark->to, mark->flags);
		break;
	case MARK_FAULT:
		fprintf(out, "\terror at %#" PRIx64 ", file offset %#" PRIx64 ": %s\n",
			mark->fault.ip, mark->fault.offset, fault_message(mark->subkind));
		break;
	default:
		break;
	}
}

static void log_steps(FILE *out, const struct graph *graph, const step_t *steps, size_t begin,
		      size_t end)
{
	for (size_t i = begin; i < end; i++)
		fprintf(out, "\t%s to %#" PRIx64 "\n",
			step_is_taken(steps[i]) ? "taken" : "straight on",
			graph_block(graph, step_block_id(steps[i]))->address);
}

/* Drops all but the last of the lines that are held, and after an error writes those. */
static void sift_held(struct debug_log *log, bool at_error)
{
	if (fflush(log->lines) || (!at_error && log->held_size < 4 * (size_t)BYTES_BEFORE_ERROR))
		return;

	const char *start = log->held, *end = start + log->held_size;
	if (log->held_size > BYTES_BEFORE_ERROR)
		start = (const char *)memchr(end - BYTES_BEFORE_ERROR, '\n', BYTES_BEFORE_ERROR) +
			1;
	if (at_error)
		fwrite(start, 1, end - start, log->out);
	else
		memmove(log->held, start, end - start);
	fseek(log->lines, at_error ? 0 : end - start, SEEK_SET);
}

struct hwt_error *debug_log_batch(struct debug_log *log, const struct graph *graph, size_t stream,
				  const struct batch *batch)
{
	size_t logged = 0;
	bool has_error = false;

	fprintf(log->lines, "stream %zu:%s\n", stream,
		batch->steps.count || batch->marks.count ? "" : " ends");
	vector_for_each(mark, &batch->marks) {
		log_steps(log->lines, graph, batch->steps.items, logged, mark->position);
		log_mark(log->lines, graph, mark);
		logged = mark->position;
		has_error |= mark->kind == MARK_FAULT;
	}
	log_steps(log->lines, graph, batch->steps.items, logged, batch->steps.count);

	if (log->lines != log->out && !ferror(log->lines))
		sift_held(log, has_error);
	if (!batch->steps.count && !batch->marks.count)
		fflush(log->out);
	return ferror(log->lines) || ferror(log->out) ? error_os("cannot write %s", log->name)
						      : NULL;
}

void debug_log_record(struct debug_log *log, const struct recording *recording, moment_t index)
{
	struct record record;

	recording_record(recording, index, &record);
	fprintf(log->lines, "record of type %u at %" PRIu64 " ns, thread %d/%d, cpu %d\n",
		record.type, record.time, record.pid, record.tid, record.cpu);
}
