#include "arch/x86/decode.h"

#include "arch/instruction.h"
#include "arch/x86/zydis.h"
#include "base/compiler.h"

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

/* `form` gets the number of first bytes that decide the size and the kind. */
static bool x86_decode_with_zydis(struct bytes code, enum isa isa, struct instruction *instruction,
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

/*
 * The next part decodes the instructions that are newer than Zydis 4.0: FRED, APX, the latest
 * vector extensions, and a few more in the legacy opcode maps.
 *
 * Bytes that are no instruction show that the code is not what ran. To walk over them would give a
 * wrong path in place of an error, so only what Intel has defined is taken here. The exception is
 * the vector maps, which gain opcodes every year, and where all have one form and none branches.
 */

enum {
	PREFIX_OPERAND_SIZE = 0x66,
	PREFIX_ADDRESS_SIZE = 0x67,
	PREFIX_LOCK = 0xf0,
	PREFIX_REPNE = 0xf2,
	PREFIX_REP = 0xf3,
	PREFIX_REX = 0x40,
	PREFIX_REX2 = 0xd5,
	PREFIX_VEX3 = 0xc4,
	PREFIX_EVEX = 0x62,
	ESCAPE = 0x0f,
	REX2_MAP_0F = 0x80,
	REX_W = 0x08,
	EVEX_B4 = 0x08,
	EVEX_NOT_X4 = 0x04,
	OPCODE_JMPABS = 0xa1,
};

enum opcode_map {
	MAP_0F = 1,
	MAP_0F38,
	MAP_0F3A,
	/* The integer instructions that APX promotes to EVEX. */
	MAP_4,
	MAP_5,
	MAP_6,
	/* The instructions that name an MSR in an immediate. */
	MAP_7,
};

struct prefixes {
	size_t size;
	/* The one that is part of the opcode: the last F2 or F3, or else 66, or else 0. */
	uint8_t mandatory;
	bool address_size, lock, ends_in_rex;
};

static bool is_legacy_prefix(uint8_t byte)
{
	static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					   0x66, 0x67, 0xf0, 0xf2, 0xf3};

	return memchr(prefixes, byte, sizeof(prefixes));
}

static struct prefixes find_prefixes(struct bytes code, enum isa isa)
{
	struct prefixes prefixes = {0};

	for (; prefixes.size < code.size; prefixes.size++) {
		uint8_t byte = code.data[prefixes.size];
		bool is_rex = isa == ISA_X86_64 && (byte & 0xf0) == PREFIX_REX;
		if (!is_rex && !is_legacy_prefix(byte))
			break;
		if (byte == PREFIX_REPNE || byte == PREFIX_REP ||
		    (byte == PREFIX_OPERAND_SIZE && !prefixes.mandatory))
			prefixes.mandatory = byte;
		prefixes.address_size |= byte == PREFIX_ADDRESS_SIZE;
		prefixes.lock |= byte == PREFIX_LOCK;
		prefixes.ends_in_rex = is_rex;
	}
	return prefixes;
}

static bool names_register(uint8_t modrm)
{
	return modrm >> 6 == 3;
}

/* Reads a ModR/M byte, and skips the SIB byte and the displacement that it calls for. */
static uint8_t read_modrm(struct reader *reader, enum isa isa, const struct prefixes *prefixes)
{
	uint8_t modrm = read_u8(reader);
	unsigned mod = modrm >> 6, base = modrm & 7;

	if (names_register(modrm))
		return modrm;
	if (isa == (prefixes->address_size ? ISA_X86_32 : ISA_X86_16)) {
		read_bytes(reader, mod == 0 && base == 6 ? 2 : mod);
		return modrm;
	}
	if (base == 4)
		base = read_u8(reader) & 7;
	read_bytes(reader, mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
	return modrm;
}

/* An instruction in a legacy map. Each has a ModR/M byte, and none has an immediate. */
struct legacy_encoding {
	uint8_t prefix, map, opcode;
	/* What the form takes for part of the opcode: the ModR/M byte, or its `reg` field. */
	uint8_t extension;
	enum {
		WHOLE_MODRM,
		OPCODE_EXTENSION,
		ON_MEMORY,
		ON_REGISTERS
	} form;
	enum {
		ANY_MODE,
		ONLY_64_BIT
	} modes;
	enum instruction_kind kind;
};

static const struct legacy_encoding legacy_encodings[] = {
	{0xf2, MAP_0F, 0x00, 6, OPCODE_EXTENSION, ONLY_64_BIT, INSN_PLAIN},	     /* LKGS */
	{0x00, MAP_0F, 0x01, 0xc6, WHOLE_MODRM, ANY_MODE, INSN_PLAIN},		     /* WRMSRNS */
	{0xf2, MAP_0F, 0x01, 0xc6, WHOLE_MODRM, ONLY_64_BIT, INSN_PLAIN},	     /* RDMSRLIST */
	{0xf3, MAP_0F, 0x01, 0xc6, WHOLE_MODRM, ONLY_64_BIT, INSN_PLAIN},	     /* WRMSRLIST */
	{0x00, MAP_0F, 0x01, 0xc7, WHOLE_MODRM, ONLY_64_BIT, INSN_PLAIN},	     /* PBNDKB */
	{0xf2, MAP_0F, 0x01, 0xca, WHOLE_MODRM, ONLY_64_BIT, INSN_INTERRUPT_RETURN}, /* ERETS */
	{0xf3, MAP_0F, 0x01, 0xca, WHOLE_MODRM, ONLY_64_BIT, INSN_INTERRUPT_RETURN}, /* ERETU */
	{0x00, MAP_0F38, 0x8a, 0, ON_MEMORY, ONLY_64_BIT, INSN_PLAIN},		     /* MOVRS */
	{0x66, MAP_0F38, 0x8a, 0, ON_MEMORY, ONLY_64_BIT, INSN_PLAIN},		     /* MOVRS */
	{0x00, MAP_0F38, 0x8b, 0, ON_MEMORY, ONLY_64_BIT, INSN_PLAIN},		     /* MOVRS */
	{0x66, MAP_0F38, 0x8b, 0, ON_MEMORY, ONLY_64_BIT, INSN_PLAIN},		     /* MOVRS */
	{0xf2, MAP_0F38, 0xf8, 0, ON_REGISTERS, ONLY_64_BIT, INSN_PLAIN},	     /* URDMSR */
	{0xf3, MAP_0F38, 0xf8, 0, ON_REGISTERS, ONLY_64_BIT, INSN_PLAIN},	     /* UWRMSR */
	{0x00, MAP_0F38, 0xfc, 0, ON_MEMORY, ANY_MODE, INSN_PLAIN},		     /* AADD */
	{0x66, MAP_0F38, 0xfc, 0, ON_MEMORY, ANY_MODE, INSN_PLAIN},		     /* AAND */
	{0xf2, MAP_0F38, 0xfc, 0, ON_MEMORY, ANY_MODE, INSN_PLAIN},		     /* AOR */
	{0xf3, MAP_0F38, 0xfc, 0, ON_MEMORY, ANY_MODE, INSN_PLAIN},		     /* AXOR */
};

static bool modrm_fits(const struct legacy_encoding *encoding, uint8_t modrm)
{
	switch (encoding->form) {
	case WHOLE_MODRM:
		return modrm == encoding->extension;
	case OPCODE_EXTENSION:
		return (modrm >> 3 & 7) == encoding->extension;
	default:
		return names_register(modrm) == (encoding->form == ON_REGISTERS);
	}
}

static bool decode_legacy(struct bytes code, enum isa isa, const struct prefixes *prefixes,
			  struct instruction *instruction)
{
	struct reader reader = reader_of(code);
	read_bytes(&reader, prefixes->size);
	if (read_u8(&reader) != ESCAPE || prefixes->lock)
		return false;

	uint8_t map = MAP_0F, opcode = read_u8(&reader);
	if (opcode == 0x38) {
		map = MAP_0F38;
		opcode = read_u8(&reader);
	}
	uint8_t modrm = read_modrm(&reader, isa, prefixes);

	for (size_t i = 0; i < ARRAY_SIZE(legacy_encodings) && !reader.overrun; i++) {
		const struct legacy_encoding *known = &legacy_encodings[i];
		if (known->prefix == prefixes->mandatory && known->map == map &&
		    known->opcode == opcode && modrm_fits(known, modrm) &&
		    (known->modes == ANY_MODE || isa == ISA_X86_64)) {
			*instruction = (struct instruction){.kind = known->kind,
							    .size = code.size - reader.left};
			return true;
		}
	}
	return false;
}

/* REX2 is the last prefix, and APX reserves the rows of opcodes that have no use for it. */
static bool takes_rex2(uint8_t opcode, bool in_map_0f)
{
	unsigned row = opcode >> 4;

	if (in_map_0f)
		return row != 0x3 && row != 0x8;
	return row != 0x4 && row != 0x7 && row != 0xa && row != 0xe && opcode != ESCAPE &&
	       !is_legacy_prefix(opcode);
}

/* REX2 is a longer REX that can also stand for the 0F escape, so it is decoded in the old form. */
static bool decode_rex2(struct bytes code, const struct prefixes *prefixes,
			struct instruction *instruction)
{
	size_t size = prefixes->size;
	if (code.size < size + 3 || prefixes->ends_in_rex)
		return false;
	uint8_t payload = code.data[size + 1];
	struct bytes rest = {code.data + size + 2, code.size - size - 2};

	if (*rest.data == OPCODE_JMPABS && !(payload & (REX2_MAP_0F | REX_W))) {
		/* It has its target in the instruction, and yet gives a TIP. */
		*instruction = (struct instruction){.kind = INSN_INDIRECT_JUMP, .size = size + 11};
		return instruction->size <= code.size && !prefixes->mandatory &&
		       !prefixes->address_size && !prefixes->lock;
	}
	if (!takes_rex2(*rest.data, payload & REX2_MAP_0F))
		return false;

	uint8_t rewritten[INSTRUCTION_MAX_SIZE];
	memcpy(rewritten, code.data, size);
	rewritten[size++] = PREFIX_REX | (payload & 0x0f);
	if (payload & REX2_MAP_0F)
		rewritten[size++] = ESCAPE;
	memcpy(rewritten + size, rest.data, rest.size);

	struct bytes old = {rewritten, size + rest.size};
	struct prefixes old_prefixes = find_prefixes(old, ISA_X86_64);
	if (!x86_decode_with_zydis(old, ISA_X86_64, instruction, &(unsigned){0}) &&
	    !decode_legacy(old, ISA_X86_64, &old_prefixes, instruction))
		return false;
	instruction->size += code.size - old.size;
	return true;
}

/* What the functions that give the size of an immediate say of an undefined opcode. */
enum {
	UNDEFINED = -1
};

/* In map 4 the instructions keep their immediates, so the size of an unknown one is unknown. */
static int promoted_immediate_size(uint8_t opcode, uint8_t modrm, int operand_size)
{
	static const uint8_t with_byte[] = {0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1};
	static const uint8_t with_none[] = {0x60, 0x61, 0x65, 0x66, 0x84, 0x85, 0x88, 0x8a, 0x8b,
					    0x8f, 0xa5, 0xad, 0xaf, 0xd0, 0xd1, 0xd2, 0xd3, 0xf0,
					    0xf1, 0xf2, 0xf4, 0xf5, 0xf8, 0xf9, 0xfc};
	unsigned extension = modrm >> 3 & 7;
	bool is_arithmetic = opcode < 0x40 && !(opcode & 4), is_conditional = opcode >> 4 == 4;

	if (is_arithmetic || is_conditional || memchr(with_none, opcode, sizeof(with_none)))
		return 0;
	if (memchr(with_byte, opcode, sizeof(with_byte)))
		return 1;
	switch (opcode) {
	case 0x69:
	case 0x81:
		return operand_size;
	case 0xf6:
	case 0xf7:
		/* Of this group only CTEST has one. */
		return extension >= 2 ? 0 : opcode == 0xf6 ? 1 : operand_size;
	case 0xfe:
	case 0xff:
		/* INC, DEC and PUSH2. The calls and jumps of this group are not promoted. */
		return extension < 2 || (opcode == 0xff && extension == 6) ? 0 : UNDEFINED;
	default:
		return UNDEFINED;
	}
}

/* What a VEX or EVEX prefix and the two bytes after it say of an instruction's size. */
struct vector_form {
	bool is_evex, is_16_bit;
	uint8_t map, opcode, modrm;
};

static int vector_immediate_size(const struct vector_form *form, enum isa isa)
{
	uint8_t opcode = form->opcode;

	switch (form->map) {
	case MAP_0F:
		/* Zydis knows all that VEX has here. */
		if (!form->is_evex)
			return UNDEFINED;
		return (opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
		       (opcode >= 0xc4 && opcode <= 0xc6);
	case MAP_0F38:
		return 0;
	case MAP_0F3A:
		return 1;
	case MAP_4:
		if (!form->is_evex || isa != ISA_X86_64)
			return UNDEFINED;
		return promoted_immediate_size(opcode, form->modrm, form->is_16_bit ? 2 : 4);
	case MAP_5:
		/* VEX has only AMX here, which is for 64-bit code. */
		return form->is_evex || isa == ISA_X86_64 ? 0 : UNDEFINED;
	case MAP_6:
		return form->is_evex ? 0 : UNDEFINED;
	case MAP_7:
		if (isa != ISA_X86_64 || !names_register(form->modrm))
			return UNDEFINED;
		return opcode == 0xf6 || opcode == 0xf8 ? 4 : UNDEFINED;
	default:
		return UNDEFINED;
	}
}

/* Nothing with a VEX or EVEX prefix branches, and its size follows from its form. */
static bool decode_vector(struct bytes code, enum isa isa, const struct prefixes *prefixes,
			  struct instruction *instruction)
{
	if (prefixes->mandatory || prefixes->lock || prefixes->ends_in_rex)
		return false;

	struct reader reader = reader_of(code);
	read_bytes(&reader, prefixes->size);
	struct vector_form form = {.is_evex = read_u8(&reader) == PREFIX_EVEX};
	uint8_t p0 = read_u8(&reader), p1 = read_u8(&reader);
	read_bytes(&reader, form.is_evex);
	form.map = p0 & (form.is_evex ? 0x07 : 0x1f);
	/* W is clear, and `pp` stands for 66. */
	form.is_16_bit = (p1 & 0x83) == 0x01;
	form.opcode = read_u8(&reader);
	form.modrm = read_modrm(&reader, isa, prefixes);

	/* Only 64-bit code has APX's registers, and only it has given up LES and BOUND. */
	bool uses_apx = form.is_evex &&
			((p0 & EVEX_B4) || (!(p1 & EVEX_NOT_X4) && !names_register(form.modrm)));
	if (isa != ISA_X86_64 && (uses_apx || !names_register(p0)))
		return false;

	int immediate_size = vector_immediate_size(&form, isa);
	if (immediate_size == UNDEFINED)
		return false;
	read_bytes(&reader, immediate_size);
	*instruction = (struct instruction){.size = code.size - reader.left};
	return !reader.overrun;
}

/* Decodes an instruction that Zydis has refused, from at most INSTRUCTION_MAX_SIZE bytes. */
static bool x86_decode_newer(struct bytes code, enum isa isa, struct instruction *instruction)
{
	struct prefixes prefixes = find_prefixes(code, isa);
	if (prefixes.size == code.size)
		return false;

	switch (code.data[prefixes.size]) {
	case PREFIX_REX2:
		return isa == ISA_X86_64 && decode_rex2(code, &prefixes, instruction);
	case PREFIX_VEX3:
	case PREFIX_EVEX:
		return decode_vector(code, isa, &prefixes, instruction);
	default:
		return decode_legacy(code, isa, &prefixes, instruction);
	}
}

enum {
	MAX_FORM_SIZE = 4
};

static struct instruction_form form_of(struct bytes code, unsigned size)
{
	uint32_t bytes = load_le(code.data, MAX_FORM_SIZE) & (UINT32_MAX >> (32 - 8 * size));

	return (struct instruction_form){.bytes = bytes, .size = size};
}

static struct instruction_form *cached_form(struct instruction_decoder *decoder,
					    struct instruction_form form)
{
	uint64_t key = form.bytes | (uint64_t)form.size << 32;

	return &decoder->forms[(key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - FORM_CACHE_BITS)];
}

/* All that follows the form of a direct branch is its displacement. */
static int32_t displacement_after(const struct instruction_form *form, struct bytes code)
{
	unsigned unused_bits = 32 - 8 * (form->instruction_size - form->size);

	return (int32_t)(load_le(code.data + form->size, 4) << unused_bits) >> unused_bits;
}

/* No form begins another, so at most one length can match. */
static ALWAYS_INLINE bool recall(struct instruction_decoder *decoder, struct bytes code,
				 struct instruction *instruction)
{
	for (unsigned size = 1; size <= MAX_FORM_SIZE; size++) {
		struct instruction_form wanted = form_of(code, size);
		const struct instruction_form *form = cached_form(decoder, wanted);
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

static void remember(struct instruction_decoder *decoder, struct instruction_form form,
		     const struct instruction *instruction)
{
	form.instruction_size = instruction->size;
	form.kind = instruction->kind;
	form.conditional = instruction->conditional;
	*cached_form(decoder, form) = form;
}

static ALWAYS_INLINE bool decode_64_bit(struct instruction_decoder *decoder, struct bytes code,
					struct instruction *instruction)
{
	bool is_roomy = code.size == INSTRUCTION_MAX_SIZE;
	unsigned form = 0;

	if (is_roomy && recall(decoder, code, instruction))
		return true;
	if (!x86_decode_with_zydis(code, ISA_X86_64, instruction, &form))
		return x86_decode_newer(code, ISA_X86_64, instruction);
	if (is_roomy && form && form <= MAX_FORM_SIZE)
		remember(decoder, form_of(code, form), instruction);
	return true;
}

static ALWAYS_INLINE bool decode(struct instruction_decoder *decoder, struct bytes code,
				 uint64_t address, enum isa isa, struct instruction *instruction)
{
	(void)address;
	if (!code.size)
		return false;
	code.size = MIN(code.size, INSTRUCTION_MAX_SIZE);
	if (isa == ISA_X86_64)
		return decode_64_bit(decoder, code, instruction);
	return x86_decode_with_zydis(code, isa, instruction, &(unsigned){0}) ||
	       x86_decode_newer(code, isa, instruction);
}

bool x86_decode_one(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction *instruction)
{
	return decode(decoder, code, address, isa, instruction);
}

void x86_decode_run(struct instruction_decoder *decoder, struct bytes code, uint64_t address,
		    enum isa isa, struct instruction_run *run)
{
	/* perf's stand-in for PTWRITE begins with a jump over these bytes. */
	static const char signature[16] = "\x0f\x0bperf,ptwrite  ";

	decode_run_with(decode, decoder, code, address, isa, run);
	run->emulates_ptwrite = run->last.displacement == sizeof(signature) &&
				run->last.kind == INSN_JUMP && !run->last.conditional &&
				code.size - run->size >= sizeof(signature) &&
				!memcmp(code.data + run->size, signature, sizeof(signature));
}
