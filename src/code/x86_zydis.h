/* What the two users of Zydis share. */
#pragma once

#include <Zydis/Zydis.h>

#include "code/instruction.h"

static inline void zydis_init(ZydisDecoder *decoder, enum isa isa)
{
	if (isa == ISA_X86_64)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	else if (isa == ISA_X86_32)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
}
