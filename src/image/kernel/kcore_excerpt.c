#include "image/kernel/kcore_excerpt.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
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
