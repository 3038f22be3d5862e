/*
 * Measures x86 instructions, and tells the branches among them. These are the decode() and
 * decode_run() of x86's rows in the table of architectures, and are called through that.
 */
#pragma once

#include "arch/arch.h"

bool x86_decode_one(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction *instruction);

void x86_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction_run *run);
