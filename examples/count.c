/*
 * Prints how many instructions a recording holds.
 *
 *   cc count.c $(pkg-config --cflags --libs hwtrace)
 */
#include <hwtrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(struct hwt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "count: %s\n", hwt_error_message(error));
	hwt_error_free(error);
	exit(1);
}

int main(int argc, char **argv)
{
	if (argc < 2 || argc > 3) {
		fputs("usage: count RECORDING [SYMFS]\n", stderr);
		return 2;
	}

	struct hwt_open_options options = {.size = sizeof(options), .symfs = argv[2]};
	struct hwt_trace *trace;
	check(hwt_open(argv[1], &options, &trace));
	for (size_t i = 0; hwt_warning(trace, i); i++)
		fprintf(stderr, "count: %s\n", hwt_warning(trace, i));

	struct hwt_counts counts = {.size = sizeof(counts)};
	check(hwt_count(trace, &counts));
	if (counts.gaps)
		fprintf(stderr, "count: the trace has %" PRIu64 " gaps\n", counts.gaps);
	printf("%" PRIu64 "\n", counts.instructions);

	hwt_close(trace);
	return 0;
}
