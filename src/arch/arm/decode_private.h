/*
 * The classifiers of the three instruction sets. Each gets a plain instruction with its size set.
 *
 * `conditional` is what OpenCSD reports, as perf prints "jcc" from it. It is false for FEAT_CMPBR
 * and the loops of Armv8.1-M, although these can fall through: only the trace says what was taken.
 */
#pragma once

#include "arch/instruction.h"

enum {
	ARM_SP = 13,
	ARM_LR = 14,
	ARM_PC = 15,
};

void a64_classify(uint32_t word, struct instruction *instruction);
void a32_classify(uint32_t word, struct instruction *instruction);
void t32_classify_narrow(uint32_t half, struct instruction *instruction);
/* `word` has the first halfword on top, as in Arm's manuals. */
void t32_classify_wide(uint32_t word, uint64_t address, struct instruction *instruction);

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
