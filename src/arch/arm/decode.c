#include "arch/arm/decode.h"

#include "arch/arm/decode_private.h"

/* How many instructions an IT governs: its mask ends in a 1, and then zeros. 0 for all others. */
static uint8_t it_length(uint32_t half)
{
	uint32_t mask = field(half, 3, 0);

	if (field(half, 15, 8) != 0xbf || !mask)
		return 0;
	return (uint8_t)(4 - __builtin_ctz(mask));
}

static bool t32_decode(struct bytes code, uint64_t address, uint8_t *it_remaining,
		       struct instruction *instruction)
{
	if (code.size < 2)
		return false;

	uint32_t first = (uint32_t)load_le(code.data, 2);

	if (first < 0xe800) {
		*instruction = (struct instruction){.size = 2};
		t32_classify_narrow(first, instruction);
	} else if (code.size >= 4) {
		*instruction = (struct instruction){.size = 4};
		t32_classify_wide(first << 16 | (uint32_t)load_le(code.data + 2, 2), address,
				  instruction);
	} else {
		return false;
	}
	if (*it_remaining) {
		instruction->conditional = true;
		--*it_remaining;
	} else {
		*it_remaining = it_length(first);
	}
	return true;
}

bool arm_decode(struct bytes code, uint64_t address, enum isa isa, uint8_t *it_remaining,
		struct instruction *instruction)
{
	if (isa == ISA_T32)
		return t32_decode(code, address, it_remaining, instruction);
	if (code.size < 4)
		return false;

	uint32_t word = (uint32_t)load_le(code.data, 4);

	*it_remaining = 0;
	*instruction = (struct instruction){.size = 4};
	if (isa == ISA_A64)
		a64_classify(word, instruction);
	else
		a32_classify(word, instruction);
	return true;
}

bool arm_decode_one(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction *instruction)
{
	return arm_decode(code, address, isa, &decoder->predicated, instruction);
}

void aarch32_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
			enum isa isa, struct instruction_run *run)
{
	decode_run_with(arm_decode_one, decoder, code, address, isa, run);
}

bool arm_is_svc(struct bytes code, enum isa isa)
{
	if (code.size < arm_svc_size(isa))
		return false;
	if (isa == ISA_T32)
		return code.data[1] == 0xdf;

	uint32_t word = (uint32_t)load_le(code.data, 4);

	if (isa == ISA_A64)
		return field(word, 31, 21) == 0x6a0 && field(word, 4, 0) == 1;
	return field(word, 27, 24) == 0xf && field(word, 31, 28) != 0xf;
}
