#include "libipt_common.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Noreturn void peer_fail(const char *what)
{
	fprintf(stderr, "libipt peer: cannot use %s\n", what);
	exit(1);
}

/* Reads the number behind the separator at `*text`, if there is one. */
static uint64_t next_number(char **text, uint64_t otherwise)
{
	return **text ? strtoull(*text + 1, text, 0) : otherwise;
}

static void set_cpu(struct pt_config *config, char *text)
{
	config->cpu.vendor = pcv_intel;
	config->cpu.family = strtoul(text, &text, 0);
	config->cpu.model = next_number(&text, 0);
	config->cpu.stepping = next_number(&text, 0);
	if (pt_cpu_errata(&config->errata, &config->cpu) < 0)
		peer_fail("this CPU model");
}

static void map_trace(struct pt_config *config, const char *path)
{
	struct stat status;
	int file = open(path, O_RDONLY);
	if (file < 0 || fstat(file, &status) != 0)
		peer_fail(path);

	config->begin = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	if (config->begin == MAP_FAILED)
		peer_fail(path);
	config->end = config->begin + status.st_size;
	close(file);
}

static void add_code(struct peer_input *input, char *path)
{
	char *at = strrchr(path, '@');
	if (!at)
		peer_fail(path);

	char *rest = at;
	uint64_t address = next_number(&rest, 0);
	uint64_t offset = next_number(&rest, 0);
	uint64_t size = next_number(&rest, UINT64_MAX);
	*at = '\0';
	int section = pt_iscache_add_file(input->sections, path, offset, size, address);
	if (section < 0 || pt_image_add_cached(input->image, input->sections, section, NULL) < 0)
		peer_fail(path);
}

void peer_open(struct peer_input *input, int argc, char **argv)
{
	if (argc < 3)
		peer_fail("these arguments: give F/M/S TRACE [FILE@ADDRESS[:OFFSET:SIZE]]...");

	pt_config_init(&input->config);
	set_cpu(&input->config, argv[1]);
	map_trace(&input->config, argv[2]);

	/* With no limit, sections stay mapped and keep their block caches: libipt at its best. */
	input->sections = pt_iscache_alloc(NULL);
	input->image = pt_image_alloc(NULL);
	if (!input->image || pt_iscache_set_limit(input->sections, UINT64_MAX) < 0)
		peer_fail("more memory");
	for (int i = 3; i < argc; i++)
		add_code(input, argv[i]);
}

void peer_close(struct peer_input *input)
{
	pt_image_free(input->image);
	pt_iscache_free(input->sections);
	munmap(input->config.begin, input->config.end - input->config.begin);
}
