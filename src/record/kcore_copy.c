#include "record/kcore_copy.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/output_file.h"
#include "base/path.h"

enum {
	/* No function is taken to be longer. A wider gap between two ends a stretch of code. */
	MAX_FUNCTION_SIZE = 256 << 10,
	ALIGNMENT = 4096,
	CHUNK_SIZE = 64 << 10,
};

static const char kcore_path[] = "/proc/kcore";

/* The parts of /proc/kcore that are to be copied. Their offsets are those in the original. */
struct excerpt {
	int fd;
	Elf64_Ehdr header;
	VECTOR(Elf64_Phdr) segments;
};

/* Adds the stretches of code that lie in one segment. False when memory runs out. */
static bool select_code(struct excerpt *excerpt, const Elf64_Phdr *whole,
			const struct kernel_code *code)
{
	size_t first = excerpt->segments.count;
	vector_for_each(function, &code->functions) {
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

static struct hwt_error *select_segments(struct excerpt *excerpt, const struct kernel_code *code)
{
	Elf64_Ehdr *header = &excerpt->header;
	if (pread(excerpt->fd, header, sizeof(*header), 0) != sizeof(*header) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64)
		return error_new(HWT_ERROR_UNSUPPORTED, "%s: not that of a 64-bit kernel",
				 kcore_path);
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;
		off_t offset = (off_t)(header->e_phoff + i * sizeof(segment));
		if (pread(excerpt->fd, &segment, sizeof(segment), offset) != sizeof(segment))
			return error_new(HWT_ERROR_FORMAT, "%s: cannot read its segments",
					 kcore_path);
		if (segment.p_type == PT_LOAD && !select_code(excerpt, &segment, code))
			return error_no_memory();
	}
	if (!excerpt->segments.count)
		return error_new(HWT_ERROR_FORMAT, "%s: holds none of the kernel's code",
				 kcore_path);
	return NULL;
}

/* Up to `size` bytes, or to the end. */
static struct hwt_error *copy_bytes(int fd, const char *name, uint64_t offset, uint64_t size,
				    struct output_file *copy)
{
	for (uint64_t done = 0; done < size;) {
		char chunk[CHUNK_SIZE];
		ssize_t got =
			pread(fd, chunk, MIN(size - done, sizeof(chunk)), (off_t)(offset + done));
		if (got <= 0)
			return got < 0 ? error_os("%s", name) : NULL;
		struct hwt_error *error = output_file_write(copy, chunk, got);
		if (error)
			return error;
		done += got;
	}
	return NULL;
}

static struct hwt_error *write_headers(const struct excerpt *excerpt, struct output_file *copy)
{
	static const char zeros[ALIGNMENT];
	Elf64_Ehdr header = excerpt->header;
	header.e_phoff = sizeof(header);
	header.e_phnum = (Elf64_Half)excerpt->segments.count;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	uint64_t offset = sizeof(header) + excerpt->segments.count * sizeof(Elf64_Phdr);
	uint64_t padding = -offset % ALIGNMENT;
	offset += padding;

	struct hwt_error *error = output_file_write(copy, &header, sizeof(header));
	for (size_t i = 0; !error && i < excerpt->segments.count; i++) {
		Elf64_Phdr segment = excerpt->segments.items[i];
		segment.p_offset = offset;
		offset += segment.p_filesz;
		error = output_file_write(copy, &segment, sizeof(segment));
	}
	return error ? error : output_file_write(copy, zeros, padding);
}

static struct hwt_error *write_excerpt(const struct excerpt *excerpt, struct output_file *copy)
{
	struct hwt_error *error = write_headers(excerpt, copy);
	vector_for_each(segment, &excerpt->segments)
		if (!error)
			error = copy_bytes(excerpt->fd, kcore_path, segment->p_offset,
					   segment->p_filesz, copy);
	return error;
}

static struct hwt_error *copy_core(const struct kernel_code *code, struct output_file *copy)
{
	struct excerpt excerpt = {.fd = open(kcore_path, O_RDONLY | O_CLOEXEC)};
	if (excerpt.fd < 0)
		return error_os(
			"it takes CAP_SYS_RAWIO, and a kernel that has %s and is not locked down",
			kcore_path);
	struct hwt_error *error = select_segments(&excerpt, code);
	if (!error)
		error = write_excerpt(&excerpt, copy);
	vector_free(&excerpt.segments);
	close(excerpt.fd);
	return error;
}

/* A kernel without modules has no list of them, and the copy is then empty. */
static struct hwt_error *copy_list(const char *path, struct output_file *copy)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? NULL : error_os("%s", path);
	struct hwt_error *error = copy_bytes(fd, path, 0, UINT64_MAX, copy);
	close(fd);
	return error;
}

static struct hwt_error *copy_file(const struct kernel_code *code, const char *original,
				   const char *folder)
{
	char path[PATH_MAX];
	if (!path_format(path, "%s%s", folder, strrchr(original, '/')))
		return error_new(HWT_ERROR_USAGE, "the name of the output is too long");
	struct output_file copy;
	struct hwt_error *error = output_file_open(&copy, path, OUTPUT_PRIVATE);
	if (!error)
		error = original == kcore_path ? copy_core(code, &copy)
					       : copy_list(original, &copy);
	if (!error)
		error = output_file_commit(&copy);
	output_file_close(&copy);
	return error;
}

struct hwt_error *kcore_copy(const struct kernel_code *code, const char *folder)
{
	static const char *const originals[] = {kcore_path, "/proc/kallsyms", "/proc/modules"};
	struct hwt_error *error = NULL;
	for (size_t i = 0; !error && i < ARRAY_SIZE(originals); i++)
		error = copy_file(code, originals[i], folder);
	return error_wrap(error, "--kcore");
}
