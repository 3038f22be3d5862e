#include "input/raw/firmware.h"

#include <gelf.h>

#include "base/file.h"
#include "input/raw/placed_code.h"

/* From Arm's "Addenda to the ABI". */
enum {
	TAG_FILE = 1,
	TAG_CPU_RAW_NAME = 4,
	TAG_CPU_NAME = 5,
	TAG_CPU_ARCH_PROFILE = 7,
	TAG_COMPATIBILITY = 32,
};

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
		return error_new(
			HWT_ERROR_USAGE,
			"--image %s: is not ELF, so it needs an address: FILE@ADDRESS[:OFFSET:SIZE]. "
			"Only Intel HEX and S-record files have their own",
			file.path);

	struct hwt_error *error = place_segments(recording, file, elf);
	elf_end(elf);
	return error;
}

/* Toolchains put the public attributes first, and in them those of the whole file. */
static uint64_t profile_attribute(struct reader reader)
{
	bool known_format = read_u8(&reader) == 'A';

	read_u32(&reader);
	if (!known_format || strcmp(read_string(&reader), "aeabi") != 0 ||
	    read_u8(&reader) != TAG_FILE)
		return 0;
	read_u32(&reader);
	while (reader.left) {
		uint64_t tag = read_uleb(&reader);
		bool is_text = tag == TAG_CPU_RAW_NAME || tag == TAG_CPU_NAME ||
			       (tag > TAG_COMPATIBILITY && tag % 2);
		uint64_t number = is_text ? 0 : read_uleb(&reader);

		if (tag == TAG_CPU_ARCH_PROFILE)
			return number;
		if (is_text || tag == TAG_COMPATIBILITY)
			read_string(&reader);
	}
	return 0;
}

static uint64_t find_profile(Elf *elf)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || header.e_machine != EM_ARM)
		return 0;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr about;
		if (!gelf_getshdr(section, &about) || about.sh_type != SHT_ARM_ATTRIBUTES)
			continue;
		const Elf_Data *data = elf_rawdata(section, NULL);
		if (data && data->d_buf)
			return profile_attribute(
				reader_of((struct bytes){data->d_buf, data->d_size}));
	}
	return 0;
}

const char *firmware_profile(const char *path)
{
	struct bytes contents;
	struct hwt_error *error = file_map(path, &contents);
	if (error) {
		error_free(error);
		return NULL;
	}

	Elf *elf = open_elf(contents);
	uint64_t letter = elf ? find_profile(elf) : 0;
	elf_end(elf);
	file_unmap(&contents);
	if (letter == 'M')
		return "m";
	if (letter == 'R')
		return "r";
	return letter == 'A' ? "a" : NULL;
}
