#include "image/kernel/kcore.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "image/kernel/kallsyms.h"

static struct hwt_error *read_headers(struct kcore *kcore)
{
	Elf64_Ehdr *header = &kcore->header;
	if (pread(kcore->fd, header, sizeof(*header), 0) != sizeof(*header) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64)
		return error_new(HWT_ERROR_UNSUPPORTED, "%s: not that of a 64-bit kernel",
				 RUNNING_KCORE);

	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;
		off_t offset = (off_t)(header->e_phoff + i * sizeof(segment));
		if (pread(kcore->fd, &segment, sizeof(segment), offset) != sizeof(segment))
			break;
		if (segment.p_type == PT_LOAD && !vector_push(&kcore->segments, segment))
			return error_no_memory();
		if (i + 1 == header->e_phnum && kcore->segments.count)
			return NULL;
	}
	return error_new(HWT_ERROR_FORMAT, "%s: cannot read its segments", RUNNING_KCORE);
}

struct hwt_error *kcore_open(struct kcore *kcore)
{
	*kcore = (struct kcore){.fd = open(RUNNING_KCORE, O_RDONLY | O_CLOEXEC)};
	if (kcore->fd < 0)
		return error_os("it takes CAP_SYS_RAWIO, and a kernel that has " RUNNING_KCORE
				" and is not locked down");

	struct hwt_error *error = read_headers(kcore);
	if (error) {
		close(kcore->fd);
		vector_free(&kcore->segments);
	}
	return error;
}

void kcore_close(struct kcore *kcore)
{
	if (kcore->segments.count)
		close(kcore->fd);
	vector_free(&kcore->segments);
}

/* Returns -1 on an error, and less than `size` at the end of the file. */
static ssize_t read_fully(int fd, uint8_t *bytes, size_t size, uint64_t offset)
{
	size_t done = 0;
	for (ssize_t got = 1; got && done < size; done += got)
		if ((got = pread(fd, bytes + done, size - done, (off_t)(offset + done))) < 0)
			return -1;
	return (ssize_t)done;
}

size_t kcore_read(const struct kcore *kcore, uint64_t address, uint8_t *bytes, size_t size)
{
	vector_for_each(segment, &kcore->segments) {
		uint64_t distance = address - segment->p_vaddr;
		if (distance >= segment->p_filesz)
			continue;
		ssize_t got = read_fully(kcore->fd, bytes, MIN(size, segment->p_filesz - distance),
					 segment->p_offset + distance);
		return got < 0 ? 0 : (size_t)got;
	}
	return 0;
}

bool kcore_is_blank(struct bytes code)
{
	/* The traps are INT3 and BRK. */
	static const uint32_t fillers[] = {0, 0xcccccccc, 0xd4202000};
	const size_t word = sizeof(*fillers);

	for (size_t i = 0; i < ARRAY_SIZE(fillers); i++)
		if (memcmp(code.data, &fillers[i], MIN(code.size, word)) == 0)
			return code.size <= word ||
			       memcmp(code.data, code.data + word, code.size - word) == 0;
	return false;
}

struct excerpt {
	/* Their offsets are those in `code`. */
	VECTOR(Elf64_Phdr) segments;
	struct text code;
};

/* A page is appended where it lies, or further down if blank ones came before it. */
static bool keep_page(struct excerpt *excerpt, uint64_t address, struct bytes page)
{
	Elf64_Phdr *last = excerpt->segments.count ? vector_last(&excerpt->segments) : NULL;
	Elf64_Phdr next = {
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_W | PF_X,
		.p_offset = excerpt->code.size,
		.p_vaddr = address,
		.p_filesz = page.size,
		.p_memsz = page.size,
		.p_align = KCORE_PAGE,
	};

	char *place = excerpt->code.data + excerpt->code.size;
	if (place != (const char *)page.data)
		memmove(place, page.data, page.size);
	excerpt->code.size += page.size;
	if (!last || last->p_vaddr + last->p_filesz != address)
		return vector_push(&excerpt->segments, next);
	last->p_filesz = last->p_memsz += page.size;
	return true;
}

/* Blank pages are left out, as code that is loaded there later would seem to contradict them. */
static struct hwt_error *copy_stretch(struct excerpt *excerpt, int fd, const Elf64_Phdr *whole,
				      uint64_t start, uint64_t end)
{
	if (start == end)
		return NULL;
	if (!text_reserve(&excerpt->code, end - start))
		return error_no_memory();
	uint8_t *bytes = (uint8_t *)excerpt->code.data + excerpt->code.size;
	ssize_t size = read_fully(fd, bytes, end - start, whole->p_offset + start);
	if (size < 0)
		return error_os(RUNNING_KCORE);

	for (ssize_t at = 0; at < size; at += KCORE_PAGE) {
		struct bytes page = {bytes + at, MIN(size - at, KCORE_PAGE)};
		if (!kcore_is_blank(page) && !keep_page(excerpt, whole->p_vaddr + start + at, page))
			return error_no_memory();
	}
	return NULL;
}

/* A gap between two functions that is wider than any function ends a stretch of code. */
static struct hwt_error *copy_segment(struct excerpt *excerpt, int fd, const Elf64_Phdr *whole,
				      const address_list *functions)
{
	uint64_t start = 0, end = 0;

	vector_for_each(function, functions) {
		uint64_t distance = *function - whole->p_vaddr;
		if (distance >= whole->p_filesz)
			continue;
		uint64_t page = distance - distance % KCORE_PAGE;
		if (page > end) {
			struct hwt_error *error = copy_stretch(excerpt, fd, whole, start, end);
			if (error)
				return error;
			start = page;
		}
		end = page + MIN(KCORE_MAX_FUNCTION_SIZE, whole->p_filesz - page);
	}
	return copy_stretch(excerpt, fd, whole, start, end);
}

static struct hwt_error *assemble(const struct excerpt *excerpt, Elf64_Ehdr header,
				  struct bytes *core)
{
	if (!excerpt->segments.count)
		return error_new(HWT_ERROR_FORMAT, "%s: holds none of the kernel's code",
				 RUNNING_KCORE);
	header.e_phoff = sizeof(header);
	header.e_phnum = (Elf64_Half)MIN(excerpt->segments.count, PN_XNUM - 1);
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;

	uint64_t offset = sizeof(header) + excerpt->segments.count * sizeof(Elf64_Phdr);
	offset += -offset % KCORE_PAGE;
	uint64_t size = offset + excerpt->code.size;
	uint8_t *bytes =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		return error_no_memory();

	*core = (struct bytes){bytes, size};
	uint8_t *next = mempcpy(bytes, &header, sizeof(header));
	vector_for_each(segment, &excerpt->segments) {
		Elf64_Phdr moved = *segment;
		moved.p_offset += offset;
		next = mempcpy(next, &moved, sizeof(moved));
	}
	memcpy(bytes + offset, excerpt->code.data, excerpt->code.size);
	return NULL;
}

struct hwt_error *kcore_excerpt(const struct kcore *kcore, address_list *functions,
				struct bytes *core)
{
	struct excerpt excerpt = {0};
	struct hwt_error *error = NULL;

	*core = (struct bytes){0};
	vector_sort(functions, compare_first_u64);
	vector_for_each(segment, &kcore->segments)
		if (!error)
			error = copy_segment(&excerpt, kcore->fd, segment, functions);
	if (!error)
		error = assemble(&excerpt, kcore->header, core);
	vector_free(&excerpt.segments);
	text_free(&excerpt.code);
	return error;
}

static struct hwt_error *list_functions(address_list *functions)
{
	struct kallsyms list = {0};
	bool fits = true;

	line_reader_open(&list.lines, RUNNING_KALLSYMS);
	while (fits && kallsyms_next(&list))
		fits = !kallsyms_is_function(&list) || vector_push(functions, list.address);
	return line_reader_finish(&list.lines, fits ? NULL : error_no_memory());
}

/*
 * The scheduler calls into perf only while some event needs that, and is rewritten to suit. A
 * trace's events do, so one like them is opened. Returns -1 if it cannot be.
 */
static int patch_as_when_tracing(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
	};
	return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

struct hwt_error *kcore_excerpt_read(struct bytes *core)
{
	struct kcore kcore;
	address_list functions = {0};
	struct hwt_error *error;

	*core = (struct bytes){0};
	if (!(error = kcore_open(&kcore)) && !(error = list_functions(&functions))) {
		int event = patch_as_when_tracing();
		error = kcore_excerpt(&kcore, &functions, core);
		if (event >= 0)
			close(event);
	}
	vector_free(&functions);
	kcore_close(&kcore);
	return error;
}
