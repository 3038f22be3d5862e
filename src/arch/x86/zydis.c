#include "arch/x86/zydis.h"

static enum instruction_kind transfer_kind(const ZydisDecodedInstruction *decoded,
					   enum instruction_kind direct,
					   enum instruction_kind indirect,
					   enum instruction_kind far)
{
	if (decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return far;
	return decoded->raw.imm[0].is_relative ? direct : indirect;
}

static bool is_conditional_jump(const ZydisDecodedInstruction *decoded)
{
	/* Zydis counts XBEGIN and XEND among them, but the trace has no bit for those. */
	return decoded->meta.category == ZYDIS_CATEGORY_COND_BR &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_XBEGIN &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_XEND;
}

static enum instruction_kind classify(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return transfer_kind(decoded, INSN_JUMP, INSN_INDIRECT_JUMP, INSN_FAR_JUMP);
	case ZYDIS_MNEMONIC_CALL:
		return transfer_kind(decoded, INSN_CALL, INSN_INDIRECT_CALL, INSN_FAR_CALL);
	case ZYDIS_MNEMONIC_RET:
		return transfer_kind(decoded, INSN_RETURN, INSN_RETURN, INSN_FAR_RETURN);
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return INSN_SYSTEM_CALL;
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return INSN_SYSTEM_RETURN;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
		return INSN_INTERRUPT;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UIRET:
		return INSN_INTERRUPT_RETURN;
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return INSN_VM_ENTRY;
	case ZYDIS_MNEMONIC_MOV:
		if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0x22 &&
		    decoded->raw.modrm.reg == 3)
			return INSN_LOAD_CR3;
		return INSN_PLAIN;
	default:
		return is_conditional_jump(decoded) ? INSN_JUMP : INSN_PLAIN;
	}
}

/* How many of the first bytes decide an instruction's size and kind. The rest are its numbers. */
static unsigned form_size(const ZydisDecodedInstruction *decoded)
{
	if (decoded->raw.disp.size)
		return decoded->raw.disp.offset;
	return decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
}

bool x86_decode_with_zydis(struct bytes code, enum isa isa, struct instruction *instruction,
			   unsigned *form)
{
	ZydisDecoder decoder;
	zydis_init(&decoder, isa);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

	ZydisDecodedInstruction decoded;
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size,
						      &decoded)) ||
	    zydis_is_knights_corner(&decoded))
		return false;

	*instruction = (struct instruction){
		.kind = classify(&decoded),
		.size = decoded.length,
		.conditional = is_conditional_jump(&decoded),
	};
	*form = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ? decoded.length
								     : form_size(&decoded);
	if (instruction_is_direct(instruction->kind))
		instruction->displacement = (int32_t)decoded.raw.imm[0].value.s;
	return true;
}
