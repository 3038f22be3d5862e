/* A byte that picks the command, and then an Arm snapshot's index with its other files. */
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){data, size});
	uint8_t choice = read_u8(&input);

	fuzz_write_files(read_bytes(&input, input.left), "snapshot.ini");
	fuzz_use_recording(choice, "", false);
	return 0;
}
