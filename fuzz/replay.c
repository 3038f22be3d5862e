/* Usage: fuzz-replay TARGET FILE...    Gives each file to a fuzz target, without libFuzzer. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "common.h"

typedef int target_t(const uint8_t *data, size_t size);

static target_t *find_target(const char *name)
{
	char symbol[64];
	target_t *target;

	snprintf(symbol, sizeof(symbol), "fuzz_target_%s", name);
	void *address = dlsym(RTLD_DEFAULT, symbol);
	memcpy(&target, &address, sizeof(target));
	return target;
}

/* From the heap, where AddressSanitizer sees a read past the end. */
static bool replay(target_t *target, const char *path)
{
	struct bytes file;

	fprintf(stderr, "input: %s\n", path);
	if (!fuzz_passed(file_map(path, &file)))
		return false;

	uint8_t *copy = malloc(MAX(file.size, 1));
	if (!copy)
		abort();
	if (file.size)
		memcpy(copy, file.data, file.size);
	target(copy, file.size);
	free(copy);
	file_unmap(&file);
	return true;
}

int main(int argc, char **argv)
{
	target_t *target = argc > 1 ? find_target(argv[1]) : NULL;
	if (!target) {
		fputs("Usage: fuzz-replay TARGET FILE...\n", stderr);
		return EXIT_FAILURE;
	}
	for (int i = 2; i < argc; i++)
		if (!replay(target, argv[i]))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
