#include "image/kernel/running_kernel.h"

#include <sys/utsname.h>

#include "base/file.h"
#include "base/path.h"
#include "image/kernel/kallsyms.h"
#include "image/kernel/module_list.h"

static struct bytes read_padded(struct reader *notes, uint32_t size)
{
	struct bytes field = read_bytes(notes, size);
	read_bytes(notes, -size & 3);
	return field;
}

static struct build_id build_id_in_notes(struct reader notes)
{
	struct build_id id = {0};
	while (notes.left && !id.size) {
		uint32_t name_size = read_u32(&notes);
		uint32_t content_size = read_u32(&notes);
		uint32_t type = read_u32(&notes);
		struct bytes name = read_padded(&notes, name_size);
		struct bytes content = read_padded(&notes, content_size);
		if (type == NT_GNU_BUILD_ID && name.size == sizeof("GNU") &&
		    memcmp(name.data, "GNU", name.size) == 0) {
			id.size = (uint8_t)MIN(content.size, sizeof(id.bytes));
			memcpy(id.bytes, content.data, id.size);
		}
	}
	return id;
}

/* Empty if the file cannot be read. It lives as long as `room`. */
static struct bytes contents_of(const char *path, struct text *room)
{
	error_free(file_read(path, room));
	return (struct bytes){(const uint8_t *)room->data, room->size};
}

static struct build_id build_id_at(const char *notes)
{
	struct text room = {0};
	struct build_id id = build_id_in_notes(reader_of(contents_of(notes, &room)));

	text_free(&room);
	return id;
}

static bool names_this_machine(const struct recording_origin *origin)
{
	struct utsname system;

	return origin->host && origin->kernel_release && uname(&system) == 0 &&
	       !strcmp(origin->host, system.nodename) &&
	       !strcmp(origin->kernel_release, system.release);
}

/* A kernel without address randomization lies at the same place in every boot. */
static bool is_older_than_boot(const struct recording_origin *origin)
{
	struct timespec uptime;

	return clock_gettime(CLOCK_BOOTTIME, &uptime) == 0 &&
	       origin->written_at < time(NULL) - uptime.tv_sec - 1;
}

static bool is_of_this_boot(const struct recording_origin *origin, const struct image *kernel)
{
	uint64_t address;

	/* A file that was cut short names no machine, but the build id then has to match. */
	return (names_this_machine(origin) || (!origin->host && kernel->build_id.size)) &&
	       !is_older_than_boot(origin) && kernel->anchor_name &&
	       kallsyms_address(RUNNING_KALLSYMS, kernel->anchor_name, &address) &&
	       address == kernel->anchor_address;
}

/* A module that is rebuilt and loaded again often gets its old address. */
static bool is_replaced(const struct image *module)
{
	const char *name = module->module + 1;
	char notes[PATH_MAX];
	if (!module->build_id.size ||
	    !path_format(notes, "/sys/module/%.*s/notes/.note.gnu.build-id",
			 (int)strcspn(name, "]"), name))
		return false;

	struct build_id running = build_id_at(notes);
	return running.size && !build_id_matches(&module->build_id, &running);
}

/* False if any is elsewhere, replaced or gone. */
static bool compare_modules(struct image_set *set)
{
	struct text room = {0};
	struct bytes list = contents_of(RUNNING_DIRECTORY "/modules", &room);
	bool agree = true;

	vector_for_each(image, &set->all) {
		if ((*image)->kind != IMAGE_MODULE)
			continue;
		(*image)->kernel.runs_as_recorded =
			module_list_has(list, *image) && !is_replaced(*image);
		agree &= (*image)->kernel.runs_as_recorded;
	}
	text_free(&room);
	return agree;
}

static void compare_kernel(struct image_set *set, const struct build_id *running)
{
	struct image *kernel = set->kernel;
	bool has_id = kernel->build_id.size;
	if (has_id && !build_id_matches(&kernel->build_id, running))
		return;

	bool is_this_boot = is_of_this_boot(&set->recording->origin, kernel);
	/* With a symfs, the user has said where the recording machine's files are. */
	if (!has_id && (!is_this_boot || set->search.symfs))
		return;
	if (!has_id)
		kernel->build_id = *running;
	kernel->kernel.is_running_build = true;
	kernel->kernel.runs_as_recorded = compare_modules(set) && is_this_boot;
}

/* perf gives the kernel no build id for a user who may not trace it. */
static bool has_our_vdso(const struct image_set *set, const struct build_id *running)
{
	if (set->search.archive)
		return false;
	if (set->kernel && set->kernel->build_id.size && running->size)
		return build_id_matches(&set->kernel->build_id, running);
	return names_this_machine(&set->recording->origin);
}

void running_kernel_compare(struct image_set *set)
{
	if (recording_is_emulated(set->recording) || (!set->kernel && !set->unidentified_vdso))
		return;

	struct build_id running = build_id_at("/sys/kernel/notes");
	if (set->kernel)
		compare_kernel(set, &running);
	if (set->unidentified_vdso && has_our_vdso(set, &running))
		set->unidentified_vdso->build_id = elf_build_id(running_kernel_vdso());
}
