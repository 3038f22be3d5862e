#include "image/locate/identity.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "image/elf_file.h"
#include "input/perf/format.h"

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

static const char tag[8] = STAND_IN_ID_TAG;

/* The tag, the size and an FNV-1a hash. It tells builds apart, but does not stop forgery. */
static struct build_id id_of(uint64_t file_size, uint64_t hash)
{
	struct build_id id = {.size = BUILD_ID_MAX_SIZE};
	uint32_t size = htole32((uint32_t)file_size);
	hash = htole64(hash);
	memcpy(id.bytes, tag, sizeof(tag));
	memcpy(id.bytes + sizeof(tag), &size, sizeof(size));
	memcpy(id.bytes + sizeof(tag) + sizeof(size), &hash, sizeof(hash));
	return id;
}

struct build_id stand_in_id_of(struct bytes contents)
{
	return id_of(contents.size, digest_bytes(DIGEST_START, contents.data, contents.size));
}

struct build_id stand_in_id_of_file(int fd)
{
	char piece[64 << 10];
	uint64_t size = 0, hash = DIGEST_START;
	ssize_t got;

	for (; (got = pread(fd, piece, sizeof(piece), (off_t)size)) > 0; size += got)
		hash = digest_bytes(hash, piece, got);
	return got < 0 ? (struct build_id){0} : id_of(size, hash);
}

bool is_stand_in_id(const struct build_id *id)
{
	return id->size == BUILD_ID_MAX_SIZE && memcmp(id->bytes, tag, sizeof(tag)) == 0;
}

struct build_id unread_file_id(void)
{
	return id_of(0, 0);
}

bool is_unread_file_id(const struct build_id *id)
{
	struct build_id unread = unread_file_id();
	return memcmp(id, &unread, sizeof(unread)) == 0;
}
