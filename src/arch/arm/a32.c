/* In A32, most instructions that can write a register can write the PC, and so branch. */
#include "arch/arm/decode_private.h"

enum {
	CONDITION_ALWAYS = 14,
	/* Not a condition: it opens a second table of instructions. */
	CONDITION_NONE = 15,
	/* What an instruction reads as the PC, less its own address. */
	PC_AHEAD = 8,
};

static int32_t label(uint32_t word)
{
	return PC_AHEAD + 4 * as_signed(field(word, 23, 0), 24);
}

/* TST, TEQ, CMP and CMN write no register. Without S, their room goes to other instructions. */
static bool has_compare_opcode(uint32_t word)
{
	return field(word, 24, 23) == 2;
}

static enum instruction_kind data_processing(uint32_t word)
{
	static const uint32_t mov_pc_lr = 0x1a0f00e;

	if (field(word, 15, 12) != ARM_PC || has_compare_opcode(word))
		return INSN_PLAIN;
	if (bit(word, 20)) /* SUBS PC, LR and its kin */
		return INSN_INTERRUPT_RETURN;
	return return_if(field(word, 27, 0) == mov_pc_lr);
}

static enum instruction_kind miscellaneous(uint32_t word)
{
	if (field(word, 22, 21) == 3 && field(word, 6, 4) == 6) /* ERET */
		return INSN_INTERRUPT_RETURN;
	if (field(word, 22, 21) != 1)
		return INSN_PLAIN;
	switch (field(word, 6, 4)) {
	case 1: /* BX */
		return return_if(field(word, 3, 0) == ARM_LR);
	case 2: /* BXJ */
		return INSN_INDIRECT_JUMP;
	case 3: /* BLX */
		return INSN_INDIRECT_CALL;
	default:
		return INSN_PLAIN;
	}
}

static enum instruction_kind with_registers(uint32_t word)
{
	if (bit(word, 7) && bit(word, 4)) /* Multiplies, and loads that may not name the PC */
		return INSN_PLAIN;
	if (has_compare_opcode(word) && !bit(word, 20) && !bit(word, 7))
		return miscellaneous(word);
	return data_processing(word);
}

static enum instruction_kind with_immediate(uint32_t word)
{
	static const uint32_t wfe = 0x320f002, wfi = 0x320f003;

	if (field(word, 27, 0) == wfe || field(word, 27, 0) == wfi)
		return INSN_WAIT;
	return data_processing(word);
}

static enum instruction_kind load_or_store(uint32_t word)
{
	bool loads_word = bit(word, 20) && !bit(word, 22);
	bool is_media = bit(word, 25) && bit(word, 4);
	/* An immediate, added to SP after the load. */
	bool pops = field(word, 25, 21) == 4 && field(word, 19, 16) == ARM_SP;

	if (!loads_word || is_media || field(word, 15, 12) != ARM_PC)
		return INSN_PLAIN;
	return return_if(pops);
}

static enum instruction_kind load_or_store_multiple(uint32_t word)
{
	bool pops = field(word, 24, 21) == 5 && field(word, 19, 16) == ARM_SP;

	if (!bit(word, 20) || !bit(word, ARM_PC))
		return INSN_PLAIN;
	if (bit(word, 22)) /* LDM with ^ */
		return INSN_INTERRUPT_RETURN;
	return return_if(pops && !bit(word, ARM_SP));
}

static void classify_without_condition(uint32_t word, struct instruction *instruction)
{
	if (field(word, 27, 25) == 5) { /* BLX */
		set_target(instruction, INSN_CALL, label(word) + 2 * bit(word, 24));
		instruction->switches_isa = true;
	} else if (field(word, 27, 25) == 4 && !bit(word, 22) && bit(word, 20)) { /* RFE */
		instruction->kind = INSN_INTERRUPT_RETURN;
	} else if (field(word, 27, 20) == 0x57 && field(word, 7, 4) == 6) { /* ISB */
		instruction->kind = INSN_WAYPOINT;
	}
}

void a32_classify(uint32_t word, struct instruction *instruction)
{
	uint32_t condition = field(word, 31, 28);

	if (condition == CONDITION_NONE) {
		classify_without_condition(word, instruction);
		return;
	}
	instruction->conditional = condition != CONDITION_ALWAYS;
	switch (field(word, 27, 25)) {
	case 0:
		instruction->kind = with_registers(word);
		break;
	case 1:
		instruction->kind = with_immediate(word);
		break;
	case 2:
	case 3:
		instruction->kind = load_or_store(word);
		break;
	case 4:
		instruction->kind = load_or_store_multiple(word);
		break;
	case 5:
		set_target(instruction, bit(word, 24) ? INSN_CALL : INSN_JUMP, label(word));
		break;
	default:
		if (is_cp15_isb(word))
			instruction->kind = INSN_WAYPOINT;
	}
}
