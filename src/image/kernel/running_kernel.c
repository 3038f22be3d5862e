#include "image/kernel/running_kernel.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "image/image_data.h"
#include "image/kernel/kallsyms.h"

enum {
	/* No function is taken to be longer. A wider gap between two ends a stretch of code. */
	MAX_FUNCTION_SIZE = 256 << 10,
	ALIGNMENT = 4096,
};

struct excerpt {
	int fd;
	/* Their addresses, ascending. */
	VECTOR(uint64_t) functions;
	Elf64_Ehdr header;
	/* The parts that are to be copied. Their offsets are those in the original. */
	VECTOR(Elf64_Phdr) segments;
};

static struct hwt_error *list_functions(struct excerpt *excerpt)
{
	struct symbol_list symbols = {0};
	struct hwt_error *error = kallsyms_list(RUNNING_KALLSYMS, &symbols);

	vector_for_each(symbol, &symbols.all)
		if (!error && symbol->is_code && symbol->start &&
		    !vector_push(&excerpt->functions, symbol->start))
			error = error_no_memory();
	symbol_list_free(&symbols);
	vector_sort(&excerpt->functions, compare_first_u64);
	return error;
}

/* Adds the stretches of code that lie in one segment. False when memory runs out. */
static bool select_code(struct excerpt *excerpt, const Elf64_Phdr *whole)
{
	size_t first = excerpt->segments.count;
	vector_for_each(function, &excerpt->functions) {
		uint64_t distance = *function - whole->p_vaddr;
		if (distance >= whole->p_filesz)
			continue;
		uint64_t start = distance - distance % ALIGNMENT;
		Elf64_Phdr part = {
			.p_type = PT_LOAD,
			.p_flags = PF_R | PF_W | PF_X,
			.p_offset = whole->p_offset + start,
			.p_vaddr = whole->p_vaddr + start,
			.p_align = ALIGNMENT,
		};
		const Elf64_Phdr *previous =
			excerpt->segments.count > first ? vector_last(&excerpt->segments) : NULL;
		bool continues = previous && part.p_vaddr - previous->p_vaddr <= previous->p_filesz;
		if (!continues && !vector_push(&excerpt->segments, part))
			return false;
		Elf64_Phdr *last = vector_last(&excerpt->segments);
		last->p_filesz = last->p_memsz = part.p_vaddr - last->p_vaddr +
						 MIN(MAX_FUNCTION_SIZE, whole->p_filesz - start);
	}
	return true;
}

static struct hwt_error *select_segments(struct excerpt *excerpt)
{
	Elf64_Ehdr *header = &excerpt->header;
	if (pread(excerpt->fd, header, sizeof(*header), 0) != sizeof(*header) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64)
		return error_new(HWT_ERROR_UNSUPPORTED, "%s: not that of a 64-bit kernel",
				 RUNNING_KCORE);
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;
		off_t offset = (off_t)(header->e_phoff + i * sizeof(segment));
		if (pread(excerpt->fd, &segment, sizeof(segment), offset) != sizeof(segment))
			return error_new(HWT_ERROR_FORMAT, "%s: cannot read its segments",
					 RUNNING_KCORE);
		if (segment.p_type == PT_LOAD && !select_code(excerpt, &segment))
			return error_no_memory();
	}
	if (!excerpt->segments.count)
		return error_new(HWT_ERROR_FORMAT, "%s: holds none of the kernel's code",
				 RUNNING_KCORE);
	return NULL;
}

/* What lies past the end of the original stays zero. */
static struct hwt_error *read_segment(int fd, const Elf64_Phdr *segment, uint8_t *bytes)
{
	for (uint64_t done = 0; done < segment->p_filesz;) {
		ssize_t got = pread(fd, bytes + done, segment->p_filesz - done,
				    (off_t)(segment->p_offset + done));
		if (got <= 0)
			return got < 0 ? error_os(RUNNING_KCORE) : NULL;
		done += got;
	}
	return NULL;
}

static struct hwt_error *assemble(const struct excerpt *excerpt, struct bytes *core)
{
	Elf64_Ehdr header = excerpt->header;
	header.e_phoff = sizeof(header);
	header.e_phnum = (Elf64_Half)excerpt->segments.count;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;

	uint64_t offset = sizeof(header) + excerpt->segments.count * sizeof(Elf64_Phdr);
	offset += -offset % ALIGNMENT;
	uint64_t size = offset;
	vector_for_each(segment, &excerpt->segments)
		size += segment->p_filesz;
	uint8_t *bytes =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		return error_no_memory();

	*core = (struct bytes){bytes, size};
	uint8_t *next = mempcpy(bytes, &header, sizeof(header));
	struct hwt_error *error = NULL;
	for (size_t i = 0; !error && i < excerpt->segments.count; i++) {
		Elf64_Phdr segment = excerpt->segments.items[i];
		error = read_segment(excerpt->fd, &segment, bytes + offset);
		segment.p_offset = offset;
		offset += segment.p_filesz;
		next = mempcpy(next, &segment, sizeof(segment));
	}
	if (error)
		file_unmap(core);
	return error;
}

struct hwt_error *kcore_excerpt_read(struct bytes *core)
{
	*core = (struct bytes){0};
	struct excerpt excerpt = {.fd = open(RUNNING_KCORE, O_RDONLY | O_CLOEXEC)};
	if (excerpt.fd < 0)
		return error_os("it takes CAP_SYS_RAWIO, and a kernel that has " RUNNING_KCORE
				" and is not locked down");

	struct hwt_error *error = list_functions(&excerpt);
	if (!error)
		error = select_segments(&excerpt);
	if (!error)
		error = assemble(&excerpt, core);
	vector_free(&excerpt.functions);
	vector_free(&excerpt.segments);
	close(excerpt.fd);
	return error;
}

static struct bytes read_line(struct reader *text)
{
	const uint8_t *end = memchr(text->next, '\n', text->left);
	return read_bytes(text, end ? (size_t)(end - text->next) + 1 : text->left);
}

/*
 * Whether /proc/modules, or a copy of it, has the module where the recording has it. A line reads
 * "name size users dependents state 0xaddress".
 */
/* Whether the list has the module at the address where the recording has it. */
static bool module_list_has(struct bytes list, const struct image *module)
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

static bool read_segments(struct image *kernel, struct bytes core, kcore_segments_t *segments)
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
			ok = ok && vector_push(segments, mapping);
	}
	elf_file_close(&file);
	vector_sort(segments, larger_first);
	return ok;
}

/* /proc/kallsyms is no copy, so naming it is the same as naming no list. */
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
static bool take_core(struct image *kernel, struct bytes core, kcore_segments_t *segments)
{
	bool ok = read_segments(kernel, core, segments);
	if (!segments->count) {
		file_unmap(&core);
		return ok;
	}
	kernel->bytes = core;
	kernel->owns_bytes = kernel->kernel.is_core = true;
	kernel->state = IMAGE_FOUND;
	return ok;
}

static bool adopt_copy(struct image_set *set, kcore_segments_t *segments)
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

/* As in perf, the running kernel is not used if the user has said where the kernel is. */
static bool adopt_running(struct image_set *set, kcore_segments_t *segments)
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
static struct bytes read_contents(const char *path, struct text *room)
{
	error_free(file_read(path, room));
	return (struct bytes){(const uint8_t *)room->data, room->size};
}

struct build_id running_build_id(const char *notes)
{
	struct text room = {0};
	struct build_id id = build_id_in_notes(reader_of(read_contents(notes, &room)));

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

	struct build_id running = running_build_id(notes);
	return running.size && !build_id_matches(&module->build_id, &running);
}

/* False if any is elsewhere, replaced or gone. */
static bool compare_modules(struct image_set *set)
{
	struct text room = {0};
	struct bytes list = read_contents(RUNNING_DIRECTORY "/modules", &room);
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

/*
 * Notes in the images of the kernel and the modules how they compare with the running ones. A
 * kernel or a vDSO that lacks a build id gets the running one's, if it is that one.
 */
static void compare_with_running(struct image_set *set)
{
	if (recording_is_emulated(set->recording) || (!set->kernel && !set->unidentified_vdso))
		return;

	struct build_id running = running_build_id("/sys/kernel/notes");
	if (set->kernel)
		compare_kernel(set, &running);
	if (set->unidentified_vdso && has_our_vdso(set, &running))
		set->unidentified_vdso->build_id = elf_build_id(running_kernel_vdso());
}

bool kcore_adopt(struct image_set *set, kcore_segments_t *segments)
{
	compare_with_running(set);
	return set->recording->kcore_directory || has_given_list(&set->search)
		       ? adopt_copy(set, segments)
		       : adopt_running(set, segments);
}
