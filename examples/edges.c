/* Edge coverage of raw Intel PT in memory, as a fuzzer wants it. Prints each edge when first met.
 */
#include <hwtrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct memory {
	char *bytes;
	size_t size;
	uint64_t address;
};

static void fail(const char *message)
{
	fprintf(stderr, "edges: %s\n", message);
	exit(1);
}

static struct memory load(const char *path, uint64_t address)
{
	FILE *file = fopen(path, "rb");
	long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
	char *bytes = size > 0 && !fseek(file, 0, SEEK_SET) ? malloc(size) : NULL;

	if (!bytes || !fread(bytes, size, 1, file))
		fail("a file is empty, or cannot be read");
	fclose(file);
	return (struct memory){bytes, size, address};
}

static size_t read_code(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct memory *code = context;
	uint64_t offset = address - code->address;

	if (offset >= code->size)
		return 0;
	size = size < code->size - offset ? size : code->size - offset;
	memcpy(buffer, code->bytes + offset, size);
	return size;
}

int main(int argc, char **argv)
{
	/* As in any fuzzer's map, two edges can share a place. */
	static unsigned char seen[1 << 24];

	if (argc != 4)
		fail("usage: edges TRACE CODE ADDRESS");
	struct memory pt = load(argv[1], 0), code = load(argv[2], strtoull(argv[3], NULL, 0));
	struct hwt_memory_options options = {
		.size = sizeof(options), .read_code = read_code, .context = &code};
	struct hwt_trace *trace;
	struct hwt_error *error = hwt_open_memory(pt.bytes, pt.size, &options, &trace);

	const struct hwt_event *events;
	size_t count;
	while (!error && !(error = hwt_read(trace, &events, &count)) && count) {
		for (const struct hwt_event *edge = events; edge < events + count; edge++) {
			size_t place = (edge->from << 32 ^ edge->to) * 0x9e3779b97f4a7c15 >> 40;
			if (!(edge->kind & HWT_BRANCHES) || seen[place])
				continue;
			seen[place] = 1;
			printf("%" PRIx64 " %" PRIx64 "\n", edge->from, edge->to);
		}
	}
	if (error)
		fail(hwt_error_message(error));
	hwt_close(trace);
	free(pt.bytes);
	free(code.bytes);
	return 0;
}
