/*
 * Helpers around the Zydis library, which both decoding and disassembly use: set a decoder up with
 * zydis_init(), and refuse what zydis_is_knights_corner() finds.
 */
#pragma once

#include <Zydis/Zydis.h>

#include "arch/instruction.h"

static inline void zydis_init(ZydisDecoder *decoder, enum isa isa)
{
	if (isa == ISA_X86_64)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	else if (isa == ISA_X86_32)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
}

/*
 * Zydis 4.0 always decodes the instructions of the first Xeon Phi, which had no trace. APX and
 * AVX10 have reused their encodings, and some of them would pass for jumps.
 */
static inline bool zydis_is_knights_corner(const ZydisDecodedInstruction *decoded)
{
	return decoded->meta.isa_ext == ZYDIS_ISA_EXT_KNC ||
	       decoded->meta.isa_ext == ZYDIS_ISA_EXT_KNCE ||
	       decoded->meta.isa_ext == ZYDIS_ISA_EXT_KNCV;
}
