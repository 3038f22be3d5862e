#include "code/binary_file.h"

#include "base/file.h"

struct hwt_error *binary_file_open(struct binary_file *binary, const char *path)
{
	*binary = (struct binary_file){.path = path};

	struct hwt_error *error = file_map(path, &binary->bytes);
	if (error)
		return error;
	if (!elf_file_open(&binary->elf, binary->bytes) || !binary->elf.segments.count)
		return error_new(HWT_ERROR_FORMAT, "%s is not an ELF program or library", path);
	binary->build_id = elf_build_id(binary->bytes);

	struct placed_code code = {.path = path, .bytes = binary->bytes};
	struct mapping whole;
	if (!image_set_map_placed(&binary->images, &code, &whole))
		return error_no_memory();
	binary->image = whole.image;
	return NULL;
}

void binary_file_close(struct binary_file *binary)
{
	image_set_free(&binary->images);
	elf_file_close(&binary->elf);
	file_unmap(&binary->bytes);
}

bool binary_file_address_of(const struct binary_file *binary, uint64_t offset, uint64_t *address)
{
	vector_for_each(segment, &binary->elf.segments) {
		if (offset >= segment->p_offset && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

uint64_t binary_file_first_segment(const struct binary_file *binary, uint32_t flags)
{
	vector_for_each(segment, &binary->elf.segments)
		if ((segment->p_flags & flags) == flags)
			return segment->p_vaddr;
	return 0;
}
