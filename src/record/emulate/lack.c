#include "record/emulate/lack.h"

#include <inttypes.h>

#include "arch/disassemble.h"
#include "arch/x86/decode.h"

/* Its text is empty if the bytes are no instruction. The caller frees it. */
static struct text describe(const struct note *note, enum guest guest)
{
	struct bytes code = {note->illegal.code,
			     MIN(note->illegal.size, sizeof(note->illegal.code))};
	enum isa isa = guest_isa(guest);
	struct disassembler disassembler = {0};
	struct instruction instruction = {.size = 4};
	struct text text = {0};

	if (guest_is_arm(guest) || x86_decode(&(struct x86_memo){0}, code, isa, &instruction)) {
		code.size = MIN(code.size, instruction.size);
		error_free(disassemble(&disassembler, code, note->illegal.address, isa, &text));
		/* Arm adds instructions faster than Capstone does. */
		if (!text.size && isa == ISA_A64 && code.size == 4)
			text_printf(&text, ".inst %#010" PRIx64, load_le(code.data, 4));
	}
	disassembler_free(&disassembler);
	return text;
}

/* Compilers put these where a program must not go on: UD0 to UD2 on x86, and UDF on Arm. */
static bool is_meant_to_fail(const struct note *note, enum guest guest, const char *text)
{
	uint32_t word = load_le(note->illegal.code, 4);
	bool is_thumb_udf = (word & 0xff00) == 0xde00 || (word & 0xf000fff0) == 0xa000f7f0;

	return !strncmp(text, "ud", 2) || (guest == GUEST_AARCH64 && word <= UINT16_MAX) ||
	       (guest == GUEST_ARM && is_thumb_udf);
}

static void note_instruction(struct lack *lack, const struct note *note, enum guest guest,
			     const char *name)
{
	struct text text = describe(note, guest);

	if (text.size && !text.failed && !is_meant_to_fail(note, guest, text.data)) {
		snprintf(
			lack->text, sizeof(lack->text),
			"%s met an instruction that QEMU lacks: `%.80s` at %#" PRIx64
			"; build it for an older CPU (without -march=native), or record on hardware",
			name, text.data, note->illegal.address);
		lack->is_instruction = true;
	}
	text_free(&text);
}

void lack_note(struct lack *lack, const struct note *note, enum guest guest, const char *name)
{
	if (note->kind == NOTE_ILLEGAL)
		note_instruction(lack, note, guest, name);
	else if (!lack->is_instruction)
		snprintf(lack->text, sizeof(lack->text),
			 "%s made a system call that QEMU lacks: number %" PRIu32
			 " of %s; that may be why the command failed",
			 name, note->call, guest_name(guest));
}
