#include "arch/x86/decode.h"

#include "arch/x86/newer.h"
#include "arch/x86/zydis.h"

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
