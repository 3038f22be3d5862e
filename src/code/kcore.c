#include "code/kcore.h"

#include "base/file.h"
#include "base/path.h"
#include "code/kallsyms.h"
#include "code/locate.h"

/* Empty if the file cannot be read. */
static struct bytes map_member(struct image *kernel, const char *name)
{
	struct bytes contents = {0};
	char path[PATH_MAX];
	if (path_format(path, "%s/%s", kernel->kcore_directory, name)) {
		struct hwt_error *error = file_map(path, &contents);
		if (file_is_special(path))
			image_note_flaw(kernel, error);
		else
			error_free(error);
	}
	return contents;
}

static bool kernel_agrees(struct image *kernel)
{
	char path[PATH_MAX];
	uint64_t address;
	return !kernel->anchor_name ||
	       (path_format(path, "%s/kallsyms", kernel->kcore_directory) &&
		kallsyms_anchor(kernel, path, &address) && address == kernel->anchor_address);
}

static struct bytes read_line(struct reader *text)
{
	const uint8_t *end = memchr(text->next, '\n', text->left);
	return read_bytes(text, end ? (size_t)(end - text->next) + 1 : text->left);
}

/* A line of /proc/modules reads "name size users dependents state 0xaddress". */
static bool module_agrees(struct bytes list, const struct image *module)
{
	const char *name = module->module + 1;
	size_t length = strcspn(name, "]");
	for (struct reader text = reader_of(list); text.left;) {
		struct bytes line = read_line(&text);
		if (line.size <= length || memcmp(line.data, name, length) != 0 ||
		    line.data[length] != ' ')
			continue;
		const uint8_t *address = memmem(line.data, line.size, " 0x", 3);
		if (!address)
			return false;
		char digits[24] = {0};
		size_t left = line.data + line.size - address;
		memcpy(digits, address, MIN(left, sizeof(digits) - 1));
		return strtoull(digits, NULL, 16) == module->address;
	}
	return false;
}

static bool modules_agree(const struct image_set *set)
{
	struct bytes list = map_member(set->kernel, "modules");
	bool agree = true;
	vector_for_each(image, &set->all)
		if ((*image)->kind == IMAGE_MODULE)
			agree = agree && module_agrees(list, *image);
	file_unmap(&list);
	return agree;
}

/* Where segments overlap, the smaller is the more exact. */
static int larger_first(const void *left, const void *right)
{
	const struct mapping *a = left;
	const struct mapping *b = right;
	return COMPARE(b->end - b->start, a->end - a->start);
}

static bool read_segments(struct image *kernel, struct bytes core, struct kcore_segments *segments)
{
	struct elf_file file;
	if (!elf_file_open(&file, core))
		return true;
	bool ok = true;
	vector_for_each(segment, &file.segments) {
		struct mapping mapping = {segment->p_vaddr, segment->p_vaddr, segment->p_offset,
					  kernel, NULL};
		mapping.end += MIN(segment->p_filesz, segment->p_memsz);
		if (mapping.end > mapping.start)
			ok = ok && vector_push(&segments->mappings, mapping);
	}
	elf_file_close(&file);
	vector_sort(&segments->mappings, larger_first);
	return ok;
}

/* As in perf, a given list that is called kallsyms brings the kcore beside it. */
static bool take_given_directory(struct image *kernel)
{
	const char *list = kernel->search.kallsyms;
	const char *slash = list ? strrchr(list, '/') : NULL;
	if (!list || kernel->kcore_directory || strcmp(slash ? slash + 1 : list, "kallsyms") != 0)
		return true;
	kernel->kcore_directory = slash ? arena_string(&kernel->arena, list, slash - list) : ".";
	return kernel->kcore_directory != NULL;
}

static void note_other_boot(struct image *kernel)
{
	char place[PATH_MAX];
	if (path_format(place, "%s (not used: it has the kernel or a module at another address)",
			kernel->kcore_directory))
		image_note_attempt(kernel, place, IMAGE_NOT_FOUND);
}

bool kcore_adopt(struct image_set *set, struct kcore_segments *segments)
{
	if (!set->recording->kcore_directory && !set->search.kallsyms)
		return true;
	struct image *kernel = image_set_kernel(set);
	if (!kernel || !take_given_directory(kernel))
		return false;
	if (!kernel->kcore_directory)
		return true;
	if (!kernel_agrees(kernel) || !modules_agree(set)) {
		note_other_boot(kernel);
		return true;
	}

	struct bytes core = map_member(kernel, "kcore");
	bool ok = read_segments(kernel, core, segments);
	if (!segments->mappings.count) {
		file_unmap(&core);
		return ok;
	}
	kernel->bytes = core;
	kernel->owns_bytes = kernel->kernel.is_core = true;
	kernel->state = IMAGE_FOUND;
	return ok;
}
