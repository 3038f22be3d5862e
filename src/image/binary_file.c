#include "image/binary_file.h"

#include "base/file.h"
#include "base/path.h"
#include "image/locate/locate.h"

static struct hwt_error *read_elf(struct binary_file *binary)
{
	if (!elf_file_open(&binary->elf, binary->bytes) || !binary->elf.segments.count)
		return error_new(HWT_ERROR_FORMAT, "%s is not an ELF program or library",
				 binary->path);
	binary->build_id = elf_build_id(binary->bytes);
	return NULL;
}

struct hwt_error *binary_file_borrow(struct binary_file *binary, struct image *image)
{
	*binary = (struct binary_file){
		.path = image->name, .bytes = image->bytes, .is_borrowed = true, .image = image};
	return read_elf(binary);
}

struct hwt_error *binary_file_open(struct binary_file *binary, const char *path)
{
	*binary = (struct binary_file){.path = path};

	struct hwt_error *error = file_map(path, &binary->bytes);
	if (error || (error = read_elf(binary)))
		return error;

	struct placed_code code = {.path = path, .bytes = binary->bytes};
	struct mapping whole;
	if (!image_set_map_placed(&binary->images, &code, &whole))
		return error_no_memory();
	binary->image = whole.image;
	return NULL;
}

void binary_file_use_cache(struct binary_file *binary, const struct image_search *search)
{
	struct image_search *own = &binary->image->symbol_owner->search;
	char cache[PATH_MAX];

	*own = *search;
	own->symfs = NULL;
	if (!own->build_id_directory && search->symfs &&
	    path_format(cache, "%s/.debug", search->symfs))
		own->build_id_directory = arena_string(&binary->images.arena, cache, strlen(cache));
}

void binary_file_close(struct binary_file *binary)
{
	image_set_free(&binary->images);
	elf_file_close(&binary->elf);
	if (!binary->is_borrowed)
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
