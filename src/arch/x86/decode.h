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

/* Superseded by isa_decode(). */
struct x86_memo {
	struct instruction_decoder decoder;
};
#define x86_decode(memo, code, isa, ...) isa_decode(&(memo)->decoder, code, 0, isa, __VA_ARGS__)
