#include "image/kernel/kernel_image.h"

#include "base/file.h"

struct bytes kernel_image_code(const struct kernel_image *image, uint64_t position)
{
	for (size_t low = 0, high = image->pieces.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct code_piece *piece = &image->pieces.items[middle];
		uint64_t offset = position - piece->start;
		if (position < piece->start)
			high = middle;
		else if (offset >= piece->bytes.size)
			low = middle + 1;
		else
			return (struct bytes){piece->bytes.data + offset,
					      piece->bytes.size - offset};
	}
	return (struct bytes){0};
}

bool kernel_image_add_code(struct kernel_image *image, uint64_t start, struct bytes bytes)
{
	return !bytes.size || vector_push(&image->pieces, (struct code_piece){start, bytes});
}

static int compare_pieces(const void *left, const void *right)
{
	const struct code_piece *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

void kernel_image_sort_code(struct kernel_image *image)
{
	vector_sort(&image->pieces, compare_pieces);
}

static int compare_names(const void *left, const void *right)
{
	const struct kernel_name *a = left, *b = right;
	return strcmp(a->name, b->name);
}

static size_t first_named(const struct kernel_image *kernel, const char *name)
{
	size_t low = 0;
	for (size_t high = kernel->names.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (strcmp(kernel->names.items[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool kernel_image_address_of(struct kernel_image *kernel, const char *module, const char *name,
			     uint64_t *address)
{
	if (!kernel->names_sorted)
		vector_sort(&kernel->names, compare_names);
	kernel->names_sorted = true;

	size_t matches = 0;
	for (size_t i = first_named(kernel, name); i < kernel->names.count; i++) {
		const struct kernel_name *entry = &kernel->names.items[i];
		if (strcmp(entry->name, name) != 0)
			break;
		if (module ? entry->module && !strcmp(entry->module, module) : entry->is_global) {
			*address = entry->address;
			matches++;
		}
	}
	return matches == 1;
}

struct bytes section_contents(struct bytes file, const GElf_Shdr *section)
{
	if (section->sh_type == SHT_NOBITS || section->sh_offset > file.size ||
	    section->sh_size > file.size - section->sh_offset)
		return (struct bytes){0};
	return (struct bytes){file.data + section->sh_offset, section->sh_size};
}

bool section_is_code(const GElf_Shdr *section)
{
	return (section->sh_flags & SHF_ALLOC) && (section->sh_flags & SHF_EXECINSTR);
}

void kernel_image_free(struct kernel_image *image)
{
	vector_free(&image->pieces);
	vector_free(&image->names);
	file_unmap(&image->vmlinux);
}
