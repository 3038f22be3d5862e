/* T32, with the additions of the M profile. Their encodings are free in the other profiles. */
#include "arch/arm/decode_private.h"

enum {
	/* This condition and the next are not for branches, and stand for other instructions. */
	CONDITION_ALWAYS = 14,
	/* What an instruction reads as the PC, less its own address. */
	PC_AHEAD = 4,
};

static void jump(struct instruction *instruction, int32_t offset)
{
	set_target(instruction, INSN_JUMP, PC_AHEAD + offset);
}

static void conditional_jump(struct instruction *instruction, int32_t offset)
{
	jump(instruction, offset);
	instruction->conditional = true;
}

/* ADD, MOV, BX and BLX with any of the 16 registers. BXNS and BLXNS differ in a low bit. */
static enum instruction_kind with_high_registers(uint32_t half)
{
	bool from_lr = field(half, 6, 3) == ARM_LR;
	bool to_pc = bit(half, 7) && field(half, 2, 0) == 7;

	switch (field(half, 11, 8)) {
	case 4:
		return to_pc ? INSN_INDIRECT_JUMP : INSN_PLAIN;
	case 6:
		return to_pc ? return_if(from_lr) : INSN_PLAIN;
	case 7:
		return bit(half, 7) ? INSN_INDIRECT_CALL : return_if(from_lr);
	default:
		return INSN_PLAIN;
	}
}

static void classify_narrow_miscellaneous(uint32_t half, struct instruction *instruction)
{
	static const uint32_t wfe = 0xbf20, wfi = 0xbf30;

	if (bit(half, 8) && !bit(half, 10)) /* CBZ, CBNZ */
		conditional_jump(instruction, (int32_t)(64 * bit(half, 9) + 2 * field(half, 7, 3)));
	else if (field(half, 11, 8) == 13) /* POP with the PC */
		instruction->kind = INSN_RETURN;
	else if (half == wfe || half == wfi)
		instruction->kind = INSN_WAIT;
}

void t32_classify_narrow(uint32_t half, struct instruction *instruction)
{
	switch (field(half, 15, 12)) {
	case 0x4:
		instruction->kind = with_high_registers(half);
		break;
	case 0xb:
		classify_narrow_miscellaneous(half, instruction);
		break;
	case 0xd:
		if (field(half, 11, 8) < CONDITION_ALWAYS)
			conditional_jump(instruction, 2 * as_signed(field(half, 7, 0), 8));
		break;
	case 0xe:
		jump(instruction, 2 * as_signed(field(half, 10, 0), 11));
		break;
	default:
		break;
	}
}

/* Of B with a condition: S, J2, J1, imm6 and imm11. */
static int32_t near_offset(uint32_t word)
{
	uint32_t top = field(word, 26, 26) << 2 | field(word, 11, 11) << 1 | field(word, 13, 13);

	return 2 * as_signed(top << 17 | field(word, 21, 16) << 11 | field(word, 10, 0), 20);
}

/* Of B, BL and BLX: S, whether J1 and J2 each equal S, imm10 and imm11. */
static int32_t far_offset(uint32_t word)
{
	bool sign = bit(word, 26);
	uint32_t top = 4U * sign + 2U * (bit(word, 13) == sign) + (bit(word, 11) == sign);

	return 2 * as_signed(top << 21 | field(word, 25, 16) << 11 | field(word, 10, 0), 24);
}

/* LE and LETP go back, WLS and WLSTP forward. DLS, LCTP and the branch futures go nowhere. */
static void classify_loop(uint32_t word, struct instruction *instruction)
{
	int32_t distance = (int32_t)(4 * field(word, 10, 1) + 2 * field(word, 11, 11));
	uint32_t operation = field(word, 26, 20);

	if (bit(word, 13) || operation > 4)
		return;
	jump(instruction, operation < 3 && field(word, 19, 16) == ARM_PC ? -distance : distance);
}

static enum instruction_kind control(uint32_t word)
{
	static const uint32_t wfe = 0xf3af8002, wfi = 0xf3af8003, isb = 0xf3bf8f60;

	if (field(word, 26, 20) == 0x3c) /* BXJ */
		return INSN_INDIRECT_JUMP;
	if (field(word, 26, 20) == 0x3d) /* SUBS PC, LR, of which ERET is one */
		return INSN_INTERRUPT_RETURN;
	if ((word & ~0xfU) == isb)
		return INSN_WAYPOINT;
	return word == wfe || word == wfi ? INSN_WAIT : INSN_PLAIN;
}

static void classify_branch_or_control(uint32_t word, uint64_t address,
				       struct instruction *instruction)
{
	bool links = bit(word, 14);

	if (bit(word, 12)) {
		set_target(instruction, links ? INSN_CALL : INSN_JUMP, PC_AHEAD + far_offset(word));
	} else if (links && bit(word, 0)) {
		classify_loop(word, instruction);
	} else if (links) { /* BLX counts from the PC rounded down to a word. */
		set_target(instruction, INSN_CALL,
			   PC_AHEAD - (int32_t)(address & 3) + far_offset(word));
		instruction->switches_isa = true;
	} else if (field(word, 25, 22) < CONDITION_ALWAYS) {
		conditional_jump(instruction, near_offset(word));
	} else {
		instruction->kind = control(word);
	}
}

/* LDM and RFE, and with bit 22 the dual and exclusive loads, among which are TBB and TBH. */
static enum instruction_kind load_several(uint32_t word)
{
	uint32_t mode = field(word, 24, 23), base = field(word, 19, 16);

	if (bit(word, 22))
		return field(word, 24, 21) == 6 && field(word, 15, 5) == 0x780 ? INSN_INDIRECT_JUMP
									       : INSN_PLAIN;
	if (mode == 0 || mode == 3)
		return INSN_INTERRUPT_RETURN;
	/* With the PC as its base it is CLRM, whose bit 15 names APSR. */
	if (!bit(word, ARM_PC) || base == ARM_PC)
		return INSN_PLAIN;
	return return_if(mode == 1 && bit(word, 21) && base == ARM_SP);
}

static enum instruction_kind load_word_to_pc(uint32_t word)
{
	uint32_t base = field(word, 19, 16);

	if (bit(word, 23) || base == ARM_PC || field(word, 11, 6) == 0)
		return INSN_INDIRECT_JUMP;
	if (!bit(word, 11))
		return INSN_PLAIN;
	/* An immediate, added to SP after the load. */
	return return_if(base == ARM_SP && field(word, 10, 8) == 3);
}

void t32_classify_wide(uint32_t word, uint64_t address, struct instruction *instruction)
{
	if (field(word, 28, 27) == 2 && bit(word, 15))
		classify_branch_or_control(word, address, instruction);
	else if (field(word, 28, 25) == 4 && bit(word, 20))
		instruction->kind = load_several(word);
	else if (field(word, 28, 24) == 0x18 && field(word, 22, 20) == 5 &&
		 field(word, 15, 12) == ARM_PC)
		instruction->kind = load_word_to_pc(word);
	else if (!bit(word, 28) && is_cp15_isb(word))
		instruction->kind = INSN_WAYPOINT;
}
