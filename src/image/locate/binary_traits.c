#include "image/locate/binary_traits.h"

#include <sys/stat.h>
#include <unistd.h>

#include "image/elf_file.h"

static bool fits(uint64_t offset, uint64_t size, uint64_t file_size)
{
	return offset <= file_size && size <= file_size - offset;
}

static bool is_whole(const struct elf_file *file, uint64_t size)
{
	const GElf_Ehdr *header = &file->header;

	vector_for_each(segment, &file->segments)
		if (segment->p_filesz && !fits(segment->p_offset, segment->p_filesz, size))
			return false;
	return fits(header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize, size) &&
	       elf_file_section(file, ".text").header.sh_type != SHT_NOBITS;
}

static uint64_t richness_of(const struct elf_file *file)
{
	uint64_t symbols = MIN(elf_file_section(file, ".symtab").header.sh_size, UINT32_MAX);

	return (uint64_t)elf_file_has_lines(file) << 33 | symbols << 1 |
	       (elf_file_section(file, ".gnu_debuglink").handle != NULL);
}

struct binary_traits binary_traits_of(int fd)
{
	struct elf_file file;
	struct stat status;

	if (fstat(fd, &status) < 0 || !elf_file_read(&file, fd))
		return (struct binary_traits){0};
	struct binary_traits traits = {true, is_whole(&file, status.st_size),
				       elf_file_build_id(&file), richness_of(&file)};
	elf_file_close(&file);
	return traits;
}

static bool have_same_bytes(int one, int other, uint64_t start, uint64_t end)
{
	char ours[32 << 10], theirs[sizeof(ours)];

	for (uint64_t at = start; at < end; at += sizeof(ours)) {
		size_t size = MIN(end - at, sizeof(ours));
		ssize_t got = pread(one, ours, size, (off_t)at);
		if (got <= 0)
			return !got;
		if (pread(other, theirs, got, (off_t)at) != got || memcmp(ours, theirs, got) != 0)
			return false;
	}
	return true;
}

/* An executable segment can hold headers and padding too, and stripping changes those. */
bool binary_has_code_of(int other, int binary)
{
	struct elf_file file;
	struct elf_section section;
	bool same = true;

	if (!elf_file_read(&file, binary))
		return false;
	for (size_t i = 1; same && (section = elf_file_section_at(&file, i)).handle; i++)
		if (section.header.sh_flags & SHF_EXECINSTR && section.header.sh_type != SHT_NOBITS)
			same = have_same_bytes(binary, other, section.header.sh_offset,
					       section.header.sh_offset + section.header.sh_size);

	uint64_t headers_end =
		file.header.e_phoff + (uint64_t)file.header.e_phnum * file.header.e_phentsize;
	vector_for_each(segment, &file.segments)
		if (same && segment->p_flags & PF_X && !elf_file_section_at(&file, 1).handle)
			same = have_same_bytes(binary, other, MAX(segment->p_offset, headers_end),
					       segment->p_offset + segment->p_filesz);
	elf_file_close(&file);
	return same;
}

bool binary_is_poorer(const struct binary_traits *one, const struct binary_traits *other)
{
	return one->is_whole != other->is_whole ? other->is_whole : one->richness < other->richness;
}
