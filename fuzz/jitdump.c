/* A byte that picks the command, and then a jitdump, a perf map and a recording that uses both. */
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){data, size});
	uint8_t choice = read_u8(&input);

	fuzz_write_files(read_bytes(&input, input.left), "jit-1.dump");
	fuzz_use_recording(choice, "perf.data", true);
	return 0;
}
