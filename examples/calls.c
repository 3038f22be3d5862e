/* Prints each call of a recording: its time, thread, caller, source line and callee. */
#include <hwtrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(struct hwt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "calls: %s\n", hwt_error_message(error));
	hwt_error_free(error);
	exit(1);
}

static const char *name_at(struct hwt_trace *trace, const struct hwt_thread *thread,
			   uint64_t address)
{
	struct hwt_symbol symbol = hwt_find_symbol(trace, thread, address);
	return symbol.name ? symbol.name : "?";
}

static void print_call(struct hwt_trace *trace, const struct hwt_event *call)
{
	const struct hwt_thread *thread = call->thread;
	struct hwt_line site = hwt_find_line(trace, thread, call->from);

	printf("%" PRIu64 " %s/%d %s", call->time, thread->name, thread->tid,
	       name_at(trace, thread, call->from));
	if (site.file)
		printf(" (%s:%" PRIu32 ")", site.file, site.line);
	printf(" -> %s\n", name_at(trace, thread, call->to));
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 4) {
		fputs("usage: calls RECORDING [FIRST_NS LAST_NS]\n", stderr);
		return 2;
	}

	struct hwt_selection selection = {.size = sizeof(selection), .kinds = HWT_CALL | HWT_GAP};
	if (argc == 4) {
		selection.first_time = strtoull(argv[2], NULL, 10);
		selection.last_time = strtoull(argv[3], NULL, 10);
	}
	struct hwt_trace *trace;
	check(hwt_open(argv[1], NULL, &trace));
	check(hwt_select(trace, &selection));

	const struct hwt_event *events;
	size_t count;
	do {
		check(hwt_read(trace, &events, &count));
		for (size_t i = 0; i < count; i++) {
			if (events[i].kind == HWT_CALL)
				print_call(trace, &events[i]);
			else
				puts("(trace is lost here)");
		}
	} while (count);

	hwt_close(trace);
	return 0;
}
