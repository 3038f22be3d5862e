/* A64 keeps every instruction that matters to a trace in one group: bits 28 to 26 are 101. */
#include "arch/arm/decode.h"
#include "arch/arm/decode_private.h"
#include "base/compiler.h"

/* The offset is in words, from bit `high` down to bit 5. */
static void short_jump(uint32_t word, unsigned high, struct instruction *instruction)
{
	set_target(instruction, INSN_JUMP, 4 * as_signed(field(word, high, 5), high - 4));
}

/* FEAT_CMPBR. With two registers, only the 32-bit form has byte and halfword variants. */
static bool is_compare_and_branch(uint32_t word)
{
	uint32_t width = field(word, 15, 14);

	if (bit(word, 25))
		return false;
	if (bit(word, 24))
		return !bit(word, 14);
	return width == 0 || (width >= 2 && !bit(word, 31));
}

/* BR, BLR, RET, ERET and TEXIT, and their forms that authenticate the pointer. */
static enum instruction_kind register_branch(uint32_t word)
{
	uint32_t rn = field(word, 9, 5), modifier = field(word, 4, 0);
	bool bare = field(word, 15, 10) == 0 && modifier == 0;
	bool keyed = field(word, 15, 11) == 1;
	enum instruction_kind branch = bit(word, 21) ? INSN_INDIRECT_CALL : INSN_INDIRECT_JUMP;

	if (field(word, 20, 16) != 31)
		return INSN_PLAIN;
	switch (field(word, 24, 21)) {
	case 0:
	case 1:
		return bare || (keyed && modifier == 31) ? branch : INSN_PLAIN;
	case 2:
		return bare || (keyed && rn == 31) ? INSN_RETURN : INSN_PLAIN;
	case 4:
		return rn == 31 && (bare || (keyed && modifier == 31)) ? INSN_INTERRUPT_RETURN
								       : INSN_PLAIN;
	case 7:
		return field(word, 15, 11) == 0 && rn == 31 && modifier == 0 ? INSN_INTERRUPT_RETURN
									     : INSN_PLAIN;
	case 8:
	case 9:
		return keyed ? branch : INSN_PLAIN;
	default:
		return INSN_PLAIN;
	}
}

static enum instruction_kind system_instruction(uint32_t word)
{
	static const uint32_t wfe = 0xd503205f, wfi = 0xd503207f, isb = 0xd50330df;
	static const uint32_t wfet = 0xd5031000, wfit = 0xd5031020, tstart = 0xd5233060;
	uint32_t without_register = word & ~0x1fU, without_option = word & ~0xf00U;

	if (without_option == isb || without_register == tstart)
		return INSN_WAYPOINT;
	if (word == wfe || word == wfi || without_register == wfet || without_register == wfit)
		return INSN_WAIT;
	return INSN_PLAIN;
}

static bool may_matter(uint32_t word)
{
	return field(word, 28, 26) == 5;
}

void a64_classify(uint32_t word, struct instruction *instruction)
{
	if (!may_matter(word))
		return;
	switch (field(word, 31, 29)) {
	case 0: /* B */
	case 4: /* BL */
		set_target(instruction, bit(word, 31) ? INSN_CALL : INSN_JUMP,
			   4 * as_signed(field(word, 25, 0), 26));
		break;
	case 1: /* CBZ and CBNZ, or with bit 25 TBZ and TBNZ */
	case 5:
		short_jump(word, bit(word, 25) ? 18 : 23, instruction);
		instruction->conditional = true;
		break;
	case 2:
		if (field(word, 25, 24) == 0) { /* B.cond, BC.cond */
			short_jump(word, 23, instruction);
			instruction->conditional = true;
		} else if (field(word, 25, 22) == 4 && field(word, 4, 0) == 31) { /* RETAASPPC */
			instruction->kind = INSN_RETURN;
		}
		break;
	case 6:
		instruction->kind =
			bit(word, 25) ? register_branch(word) : system_instruction(word);
		break;
	default:
		if (is_compare_and_branch(word))
			short_jump(word, 13, instruction);
	}
}

/* All instructions have one size, and most are plain at a glance, so this needs no general loop. */
void a64_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction_run *run)
{
	(void)decoder, (void)address, (void)isa;
	size_t count = 0, most = MIN(run->capacity, code.size / 4);
	struct instruction last = {.size = 4};

	while (count < most) {
		uint32_t word = (uint32_t)load_le(code.data + 4 * count++, 4);
		if (!may_matter(word))
			continue;
		a64_classify(word, &last);
		if (last.kind != INSN_PLAIN)
			break;
	}
	run->count = count;
	run->size = 4 * count;
	run->last = last;
}
