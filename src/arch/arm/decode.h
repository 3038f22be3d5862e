/*
 * Tells the branches of A64, A32 and T32 from all other instructions. The first three functions
 * fill in Arm's rows in the table of architectures. CoreSight's decoder calls the last two itself.
 *
 * SVC and its kin are INSN_PLAIN, as the trace tells of them by an exception.
 */
#pragma once

#include "arch/arch.h"

bool arm_decode(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		enum isa isa, struct instruction *instruction);

void a64_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction_run *run);

void aarch32_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
			enum isa isa, struct instruction_run *run);

static inline unsigned arm_svc_size(enum isa isa)
{
	return isa == ISA_T32 ? 2 : 4;
}

/* Whether `code` begins with an SVC instruction. */
bool arm_is_svc(struct bytes code, enum isa isa);
