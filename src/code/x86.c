#include "code/x86.h"

#include "base/compiler.h"
#include "code/x86_zydis.h"

enum {
	PREFIX_REX2 = 0xd5,
	PREFIX_VEX3 = 0xc4,
	PREFIX_EVEX = 0x62,
	REX2_MAP_0F = 0x80,
	REX_W = 0x08,
};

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

static bool decode_with_zydis(struct bytes code, enum isa isa, struct instruction *instruction,
			      unsigned *form)
{
	ZydisDecoder decoder;
	zydis_init(&decoder, isa);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

	ZydisDecodedInstruction decoded;
	if (ZYAN_FAILED(
		    ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &decoded)))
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

/*
 * The rest of this file is for what Zydis 4.0 does not know: FRED, APX and the latest vector
 * extensions. All of them exist in 64-bit code only.
 */

static size_t count_legacy_prefixes(struct bytes code)
{
	static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					   0x66, 0x67, 0xf0, 0xf2, 0xf3};
	size_t count = 0;
	while (count < code.size && memchr(prefixes, code.data[count], sizeof(prefixes)))
		count++;
	return count;
}

/* ERETS and ERETU are CLAC with a repeat prefix. */
static bool is_fred_return(struct bytes code)
{
	return code.size >= 4 && (code.data[0] | 1) == 0xf3 &&
	       !memcmp(code.data + 1, "\x0f\x01\xca", 3);
}

/* REX2 is a longer REX that can also stand for the 0F escape, so Zydis gets it in the old form. */
static bool decode_rex2(struct bytes code, size_t prefixes, struct instruction *instruction)
{
	if (code.size < prefixes + 3)
		return false;
	uint8_t payload = code.data[prefixes + 1];
	const uint8_t *opcode = code.data + prefixes + 2;

	if (*opcode == 0xa1 && !(payload & (REX2_MAP_0F | REX_W))) {
		/* JMPABS has its target in the instruction, and yet gives a TIP. */
		*instruction =
			(struct instruction){.kind = INSN_INDIRECT_JUMP, .size = prefixes + 11};
		return instruction->size <= code.size;
	}

	uint8_t legacy[INSTRUCTION_MAX_SIZE];
	size_t size = prefixes;
	memcpy(legacy, code.data, prefixes);
	legacy[size++] = 0x40 | (payload & 0x0f);
	if (payload & REX2_MAP_0F)
		legacy[size++] = 0x0f;
	size_t shrinkage = prefixes + 2 - size;
	memcpy(legacy + size, opcode, code.size - prefixes - 2);

	if (!decode_with_zydis((struct bytes){legacy, code.size - shrinkage}, ISA_X86_64,
			       instruction, &(unsigned){0}))
		return false;
	instruction->size += shrinkage;
	return true;
}

static void skip_memory_operand(struct reader *reader, uint8_t modrm)
{
	unsigned mod = modrm >> 6, base = modrm & 7;

	if (mod == 3)
		return;
	if (base == 4)
		base = read_u8(reader) & 7;
	read_bytes(reader, mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

/* In map 4, the integer instructions that APX promotes keep their immediates. */
static unsigned promoted_immediate_size(uint8_t opcode, uint8_t modrm, unsigned operand_size)
{
	static const uint8_t with_byte[] = {0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1};
	bool is_test = (opcode | 1) == 0xf7 && (modrm >> 3 & 7) < 2;

	if (memchr(with_byte, opcode, sizeof(with_byte)) || (is_test && opcode == 0xf6))
		return 1;
	return opcode == 0x69 || opcode == 0x81 || is_test ? operand_size : 0;
}

static unsigned vector_immediate_size(unsigned map, uint8_t opcode)
{
	if (map == 1)
		return (opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
		       (opcode >= 0xc4 && opcode <= 0xc6);
	return map == 3 ? 1 : map == 7 ? 4 : 0;
}

/* Nothing with a VEX or EVEX prefix branches, and its size follows from its form. */
static bool measure_vector_form(struct bytes code, size_t prefixes, struct instruction *instruction)
{
	struct reader reader = reader_of(code);
	read_bytes(&reader, prefixes);
	bool evex = read_u8(&reader) == PREFIX_EVEX;
	unsigned map = read_u8(&reader) & (evex ? 0x07 : 0x1f);
	bool narrow = (read_u8(&reader) & 0x83) == 0x01;
	read_bytes(&reader, evex);
	uint8_t opcode = read_u8(&reader);
	uint8_t modrm = read_u8(&reader);

	skip_memory_operand(&reader, modrm);
	read_bytes(&reader, map == 4 ? promoted_immediate_size(opcode, modrm, narrow ? 2 : 4)
				     : vector_immediate_size(map, opcode));
	*instruction = (struct instruction){.size = code.size - reader.left};
	return !reader.overrun && map >= 1 && map <= 7;
}

static bool decode_extension(struct bytes code, struct instruction *instruction)
{
	size_t prefixes = count_legacy_prefixes(code);
	if (prefixes == code.size)
		return false;

	switch (code.data[prefixes]) {
	case PREFIX_REX2:
		return decode_rex2(code, prefixes, instruction);
	case PREFIX_VEX3:
	case PREFIX_EVEX:
		return measure_vector_form(code, prefixes, instruction);
	default:
		return false;
	}
}

static struct x86_form form_of(struct bytes code, unsigned size)
{
	uint32_t bytes = load_le(code.data, X86_MAX_FORM_SIZE) & (UINT32_MAX >> (32 - 8 * size));

	return (struct x86_form){.bytes = bytes, .size = size};
}

static struct x86_form *memo_entry(struct x86_memo *memo, struct x86_form form)
{
	uint64_t key = form.bytes | (uint64_t)form.size << 32;

	return &memo->forms[(key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - X86_MEMO_BITS)];
}

/* All that follows the form of a direct branch is its displacement. */
static int32_t displacement_after(const struct x86_form *form, struct bytes code)
{
	unsigned unused_bits = 32 - 8 * (form->instruction_size - form->size);

	return (int32_t)(load_le(code.data + form->size, 4) << unused_bits) >> unused_bits;
}

/* No form begins another, so at most one length can match. */
static bool recall(struct x86_memo *memo, struct bytes code, struct instruction *instruction)
{
	for (unsigned size = 1; size <= X86_MAX_FORM_SIZE; size++) {
		struct x86_form wanted = form_of(code, size);
		const struct x86_form *form = memo_entry(memo, wanted);
		if (form->bytes != wanted.bytes || form->size != size)
			continue;

		*instruction = (struct instruction){.kind = form->kind,
						    .size = form->instruction_size,
						    .conditional = form->conditional};
		if (instruction_is_direct(form->kind))
			instruction->displacement = displacement_after(form, code);
		return true;
	}
	return false;
}

static void remember(struct x86_memo *memo, struct x86_form form,
		     const struct instruction *instruction)
{
	form.instruction_size = instruction->size;
	form.kind = instruction->kind;
	form.conditional = instruction->conditional;
	*memo_entry(memo, form) = form;
}

static bool decode_64_bit(struct x86_memo *memo, struct bytes code, struct instruction *instruction)
{
	bool is_roomy = code.size == INSTRUCTION_MAX_SIZE;
	unsigned form = 0;

	if (is_roomy && recall(memo, code, instruction))
		return true;
	if (is_fred_return(code)) {
		*instruction = (struct instruction){.kind = INSN_INTERRUPT_RETURN, .size = 4};
		return true;
	}
	if (!decode_with_zydis(code, ISA_X86_64, instruction, &form))
		return decode_extension(code, instruction);
	if (is_roomy && form && form <= X86_MAX_FORM_SIZE)
		remember(memo, form_of(code, form), instruction);
	return true;
}

bool x86_decode(struct x86_memo *memo, struct bytes code, enum isa isa,
		struct instruction *instruction)
{
	if (!code.size)
		return false;
	code.size = MIN(code.size, INSTRUCTION_MAX_SIZE);
	if (isa == ISA_X86_64)
		return decode_64_bit(memo, code, instruction);
	return decode_with_zydis(code, isa, instruction, &(unsigned){0});
}
