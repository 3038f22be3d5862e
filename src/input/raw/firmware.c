#include "input/raw/firmware.h"

#include <gelf.h>

#include "input/raw/placed_code.h"

/* NULL if the bytes are not ELF. */
static Elf *open_elf(struct bytes contents)
{
	if (contents.size < SELFMAG || memcmp(contents.data, ELFMAG, SELFMAG) != 0)
		return NULL;
	elf_version(EV_CURRENT);
	return elf_memory((char *)contents.data, contents.size);
}

static struct hwt_error *place_segments(struct recording *recording, struct placed_code file,
					Elf *elf)
{
	const char *path = file.path;
	struct bytes contents = file.bytes;
	size_t before = recording->placed_code.count;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || !segment.p_filesz)
			continue;
		if (segment.p_offset > contents.size ||
		    segment.p_filesz > contents.size - segment.p_offset)
			return error_new(HWT_ERROR_FORMAT,
					 "%s: is cut short: segment %d runs past its end", path, i);

		struct placed_code code = {
			.path = path,
			.stored_at = file.stored_at,
			.address = segment.p_vaddr,
			.offset = segment.p_offset,
			.bytes = {contents.data + segment.p_offset, segment.p_filesz},
		};
		struct hwt_error *error = placed_code_add(recording, code);
		if (error)
			return error;
	}
	if (recording->placed_code.count == before)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: has no executable segment; give the linked program", path);
	return NULL;
}

struct hwt_error *firmware_place(struct recording *recording, struct placed_code file)
{
	Elf *elf = open_elf(file.bytes);
	if (!elf)
		return placed_code_refuse(
			file.path,
			"is not ELF, so it needs an address: FILE@ADDRESS[:OFFSET:SIZE]. "
			"Only Intel HEX and S-record files have their own");

	struct hwt_error *error = place_segments(recording, file, elf);
	elf_end(elf);
	return error;
}
