/* A byte that picks the command, and then a perf.data with the files that it names. */
#include <limits.h>
#include <unistd.h>

#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){data, size});
	uint8_t choice = read_u8(&input);
	char path[PATH_MAX];

	fuzz_write_files(read_bytes(&input, input.left), "perf.data");
	bool is_directory = access(fuzz_path(path, "data"), F_OK) == 0;
	fuzz_use_recording(choice, is_directory ? "" : "perf.data", true);
	return 0;
}
