#include "arch/arm/decode.h"

/*
 * The classifiers of the three instruction sets. Each gets a plain instruction with its size set.
 *
 * `conditional` is what OpenCSD reports, as perf prints "jcc" from it. It is false for FEAT_CMPBR
 * and the loops of Armv8.1-M, although these can fall through: only the trace says what was taken.
 */

enum {
	ARM_SP = 13,
	ARM_LR = 14,
	ARM_PC = 15,
};

/* Bits `high` to `low` of an instruction, both included. */
static inline uint32_t field(uint32_t word, unsigned high, unsigned low)
{
	return word >> low & ((2U << (high - low)) - 1);
}

static inline bool bit(uint32_t word, unsigned index)
{
	return word >> index & 1;
}

/* The value of a two's complement number of `width` bits. */
static inline int32_t as_signed(uint32_t value, unsigned width)
{
	int32_t sign = (int32_t)(1U << (width - 1));

	return ((int32_t)value ^ sign) - sign;
}

/* `ahead` is the target less the instruction's own address. */
static inline void set_target(struct instruction *instruction, enum instruction_kind kind,
			      int32_t ahead)
{
	instruction->kind = kind;
	instruction->displacement = ahead - instruction->size;
}

static inline enum instruction_kind return_if(bool returns)
{
	return returns ? INSN_RETURN : INSN_INDIRECT_JUMP;
}

/* MCR p15, 0, Rt, c7, c5, 4 is the ISB of Armv6, and has the same low bits in A32 and T32. */
static inline bool is_cp15_isb(uint32_t word)
{
	return (word & 0x0fff0fff) == 0x0e070f95;
}

/* A64 keeps every instruction that matters to a trace in one group: bits 28 to 26 are 101. */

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

static void a64_classify(uint32_t word, struct instruction *instruction)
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

/* In A32, most instructions that can write a register can write the PC, and so branch. */

enum {
	/* In T32, this condition and the next stand for other instructions than branches. */
	CONDITION_ALWAYS = 14,
	/* Not a condition: it opens a second table of instructions. */
	CONDITION_NONE = 15,
	/* What an instruction reads as the PC, less its own address. */
	A32_PC_AHEAD = 8,
};

static int32_t label(uint32_t word)
{
	return A32_PC_AHEAD + 4 * as_signed(field(word, 23, 0), 24);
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

static void a32_classify(uint32_t word, struct instruction *instruction)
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

/* T32, with the additions of the M profile. Their encodings are free in the other profiles. */

enum {
	/* What an instruction reads as the PC, less its own address. */
	T32_PC_AHEAD = 4,
};

static void jump(struct instruction *instruction, int32_t offset)
{
	set_target(instruction, INSN_JUMP, T32_PC_AHEAD + offset);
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

static void t32_classify_narrow(uint32_t half, struct instruction *instruction)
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
		set_target(instruction, links ? INSN_CALL : INSN_JUMP,
			   T32_PC_AHEAD + far_offset(word));
	} else if (links && bit(word, 0)) {
		classify_loop(word, instruction);
	} else if (links) { /* BLX counts from the PC rounded down to a word. */
		set_target(instruction, INSN_CALL,
			   T32_PC_AHEAD - (int32_t)(address & 3) + far_offset(word));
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

/* `word` has the first halfword on top, as in Arm's manuals. */
static void t32_classify_wide(uint32_t word, uint64_t address, struct instruction *instruction)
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

static bool decode_in_isa(struct bytes code, uint64_t address, enum isa isa, uint8_t *it_remaining,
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

bool arm_decode(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		enum isa isa, struct instruction *instruction)
{
	return decode_in_isa(code, address, isa, &decoder->predicated, instruction);
}

void aarch32_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
			enum isa isa, struct instruction_run *run)
{
	decode_run_with(arm_decode, decoder, code, address, isa, run);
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
