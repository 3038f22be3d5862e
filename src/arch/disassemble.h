/* Instructions as text: AT&T syntax on x86, and Arm's own on Arm. */
#pragma once

#include "arch/instruction.h"
#include "base/error.h"
#include "base/text.h"

/* A zeroed one is ready. Capstone, which knows Arm's instructions, is loaded when first needed. */
struct disassembler {
	struct capstone *capstone;
};

/*
 * Appends the one instruction in `code`, or nothing if it is unknown. It is an error only if
 * Capstone cannot be loaded.
 */
MUST_CHECK struct hwt_error *disassemble(struct disassembler *disassembler, struct bytes code,
					 uint64_t address, enum isa isa, struct text *text);

void disassembler_free(struct disassembler *disassembler);
