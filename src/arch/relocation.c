#include "arch/relocation.h"

#include "base/reader.h"

enum {
	FIELD_SIZE = 4
};

/* Where a 32-bit word keeps a distance, and how many low bits the distance drops. */
struct field {
	unsigned shift, bits, scale;
};

static struct field field_of(uint16_t machine, const GElf_Rela *relocation)
{
	uint32_t type = GELF_R_TYPE(relocation->r_info);

	if (machine == EM_X86_64)
		return (struct field){.bits = type == R_X86_64_PC32 || type == R_X86_64_PLT32 ? 32
											      : 0};
	switch (type) {
	case R_AARCH64_CALL26:
	case R_AARCH64_JUMP26:
		return (struct field){0, 26, 2};
	case R_AARCH64_CONDBR19:
		return (struct field){5, 19, 2};
	case R_AARCH64_TSTBR14:
		return (struct field){5, 14, 2};
	default:
		return (struct field){0};
	}
}

/* 0 for a reference to data: the ModRM byte before its displacement is never one of these. */
static unsigned x86_opcode_size(const uint8_t *section, uint64_t at)
{
	const uint8_t call = 0xe8, jump = 0xe9, escape = 0x0f, conditional = 0x80;

	if (at >= 1 && (section[at - 1] == call || section[at - 1] == jump))
		return 1;
	return at >= 2 && section[at - 2] == escape && (section[at - 1] & 0xf0) == conditional ? 2
											       : 0;
}

struct module_branch module_branch_at(uint16_t machine, const GElf_Rela *relocation,
				      const uint8_t *section, uint64_t section_size)
{
	uint64_t at = relocation->r_offset;

	if (!field_of(machine, relocation).bits || at > section_size ||
	    section_size - at < FIELD_SIZE)
		return (struct module_branch){0};
	if (machine != EM_X86_64)
		return (struct module_branch){at, FIELD_SIZE};
	unsigned opcode = x86_opcode_size(section, at);
	return (struct module_branch){at - opcode, opcode ? opcode + FIELD_SIZE : 0};
}

bool module_branch_aim(uint16_t machine, const GElf_Rela *relocation, uint8_t *section,
		       int64_t distance)
{
	struct field field = field_of(machine, relocation);
	int64_t reach = (INT64_C(1) << (field.bits + field.scale)) / 2;
	if (distance < -reach || distance >= reach)
		return false;

	uint8_t *place = section + relocation->r_offset;
	uint64_t mask = ((UINT64_C(1) << field.bits) - 1) << field.shift;
	uint64_t word = (load_le(place, FIELD_SIZE) & ~mask) |
			((uint64_t)distance >> field.scale << field.shift & mask);
	for (unsigned i = 0; i < FIELD_SIZE; i++)
		place[i] = (uint8_t)(word >> 8 * i);
	return true;
}
