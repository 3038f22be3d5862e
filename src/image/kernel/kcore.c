#include "image/kernel/kcore.h"

#include "base/file.h"
#include "base/path.h"
#include "image/kernel/kallsyms.h"
#include "image/kernel/kcore_excerpt.h"
#include "image/kernel/module_list.h"
#include "image/kernel/running_kernel.h"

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

static bool modules_agree(const struct image_set *set)
{
	struct bytes list = map_member(set->kernel, "modules");
	bool agree = true;
	vector_for_each(image, &set->all)
		if ((*image)->kind == IMAGE_MODULE)
			agree = agree && module_list_has(list, *image);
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

/* The running kernel's own list is no copy, and brings nothing that its absence would not. */
static bool has_given_list(const struct image_search *search)
{
	return search->kallsyms && strcmp(search->kallsyms, RUNNING_KALLSYMS) != 0;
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

static void note_unused(struct image *kernel, const char *path, const char *reason)
{
	char place[PATH_MAX];
	if (path_format(place, "%s (not used: %s)", path, reason))
		image_note_attempt(kernel, place, IMAGE_NOT_FOUND);
}

/* Takes over the mapped `core`. */
static bool take_core(struct image *kernel, struct bytes core, struct kcore_segments *segments)
{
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

static bool adopt_copy(struct image_set *set, struct kcore_segments *segments)
{
	struct image *kernel = image_set_kernel(set);
	if (!kernel || !take_given_directory(kernel))
		return false;
	if (!kernel->kcore_directory)
		return true;
	if (kernel_agrees(kernel) && modules_agree(set))
		return take_core(kernel, map_member(kernel, "kcore"), segments);
	note_unused(kernel, kernel->kcore_directory,
		    "it has the kernel or a module at another address");
	return true;
}

static bool observes_kernel(const struct recording *recording)
{
	vector_for_each(event, &recording->events) {
		const struct perf_event_attr *attr = &event->attr;
		if (!attr->exclude_kernel &&
		    (attr->type != PERF_TYPE_SOFTWARE || attr->config != PERF_COUNT_SW_DUMMY))
			return true;
	}
	return false;
}

/* As in perf, not if the user has said where the kernel is. */
static bool adopt_running(struct image_set *set, struct kcore_segments *segments)
{
	struct image *kernel = set->kernel;
	if (!kernel || !kernel->kernel.is_running_build || set->search.symfs ||
	    set->search.vmlinux || !observes_kernel(set->recording))
		return true;
	if (!kernel->kernel.runs_as_recorded) {
		note_unused(kernel, RUNNING_KCORE,
			    "it is of another machine or boot, a module has gone, "
			    "or only root may see the kernel's addresses");
		return true;
	}

	struct bytes core;
	struct hwt_error *error = kcore_excerpt_read(&core);
	if (error) {
		note_unused(kernel, RUNNING_KCORE, error->message);
		error_free(error);
		return true;
	}
	kernel->kcore_directory = RUNNING_DIRECTORY;
	return take_core(kernel, core, segments);
}

bool kcore_adopt(struct image_set *set, struct kcore_segments *segments)
{
	return set->recording->kcore_directory || has_given_list(&set->search)
		       ? adopt_copy(set, segments)
		       : adopt_running(set, segments);
}
