/* A byte that picks the command, and then a perf.data with the files that it names. */
#include <elf.h>
#include <limits.h>
#include <stdlib.h>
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

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Near a power of two, or near the top of the range. */
static uint64_t edge_value(unsigned *seed)
{
	static const unsigned powers[] = {0, 3, 12, 16, 30, 31, 32, 47, 62, 63};
	uint64_t base = rand_r(seed) % 4 ? 1ULL << powers[rand_r(seed) % ARRAY_SIZE(powers)] : 0;

	return base - rand_r(seed) % 3;
}

/*
 * A mutation that moves bytes spoils every offset and record behind it, so most of these change
 * one field of the recording in place.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	const uint8_t *code = memmem(data, size, ELFMAG, SELFMAG);
	size_t end = code ? (size_t)(code - data) : size, width = rand_r(&seed) % 2 ? 8 : 4;
	unsigned way = rand_r(&seed) % 16;

	if (way < 4 || end <= width)
		return LLVMFuzzerMutate(data, size, max_size);

	size_t fields = (end - 1) / width;
	uint8_t *field = data + 1 + rand_r(&seed) % fields * width;
	if (way == 4)
		*data = rand_r(&seed);
	else if (way == 5)
		memmove(field, data + 1 + rand_r(&seed) % fields * width, width);
	else if (way < 11)
		LLVMFuzzerMutate(field, width, width);
	else
		memcpy(field, &(uint64_t){htole64(edge_value(&seed))}, width);
	return size;
}
#endif
