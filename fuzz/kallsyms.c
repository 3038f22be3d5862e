/* The copies of /proc/kallsyms, modules and kcore that lie beside a recording. */
#include "image/kernel/kallsyms.h"
#include "image/kernel/kernel_files.h"

#include <limits.h>

#include "common.h"
#include "image/kernel/running_kernel.h"
#include "input/opening.h"

#define KERNEL_START UINT64_C(0xffffffff81000000)
#define MODULE_START UINT64_C(0xffffffffc0000000)

static void check_symbol(const struct mapping *mapping, uint64_t address)
{
	struct symbol symbol = mapping_symbol(mapping, address);

	if (symbol.name)
		mapping_find_symbol(mapping, symbol.name);
}

static void look_up(const struct listed_symbol *listed, const struct mapping *kernel,
		    const struct mapping *module)
{
	const struct mapping *mapping = listed->start < MODULE_START ? kernel : module;
	uint64_t address;

	check_symbol(mapping, listed->start);
	check_symbol(mapping, listed->start - 1);
	kernel_image_address_of(&kernel->image->kernel, NULL, listed->name, &address);
	kernel_image_address_of(&kernel->image->kernel, "[snd_hda]", listed->name, &address);
}

static void read_lists(struct image_set *images, const struct symbol_list *symbols)
{
	const struct mmap_record text = {.path = "[kernel.kallsyms]_text",
					 .start = KERNEL_START,
					 .offset = KERNEL_START,
					 .size = MODULE_START - KERNEL_START};
	const struct mmap_record sound = {
		.path = "[snd_hda]", .start = MODULE_START, .size = 1 << 20};
	kcore_segments_t segments = {0};
	struct mapping kernel, module;

	REQUIRE(image_set_map_kernel(images, &text, &kernel) &&
		image_set_map_kernel(images, &sound, &module) && kcore_adopt(images, &segments));
	vector_for_each(segment, &segments)
		mapping_code(segment, segment->start);
	vector_free(&segments);

	if (image_has_symbols(kernel.image))
		vector_for_each(listed, &symbols->all)
			look_up(listed, &kernel, &module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct recording *recording = opening_begin("recording");
	struct symbol_list symbols = {0};
	struct image_set images = {0};
	char path[PATH_MAX];

	fuzz_write_files((struct bytes){data, size}, "kallsyms");
	fuzz_passed(kallsyms_list(fuzz_path(path, "kallsyms"), &symbols));
	REQUIRE(recording);
	recording->kcore_directory = fuzz_folder();
	REQUIRE(image_set_init(&images, recording, NULL));
	read_lists(&images, &symbols);
	image_set_free(&images);
	symbol_list_free(&symbols);
	recording_close(recording);
	return 0;
}
