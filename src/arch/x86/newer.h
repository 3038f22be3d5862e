/*
 * The x86 instructions that are newer than Zydis 4.0: FRED, APX, the latest vector extensions, and
 * a few more in the legacy opcode maps.
 */
#pragma once

#include "arch/instruction.h"

/* Like x86_decode(), for at most INSTRUCTION_MAX_SIZE bytes that Zydis has refused. */
bool x86_decode_newer(struct bytes code, enum isa isa, struct instruction *instruction);
