/*
 * What QEMU lacked, for when the command fails. Programs try instructions and system calls and do
 * without them, so while the command succeeds this is nobody's concern.
 */
#pragma once

#include "record/emulate/channel.h"

/* A zeroed one is empty. */
struct lack {
	/* The latest, as a sentence. An instruction outranks a call, as few programs survive one.
	 */
	char text[384];
	bool is_instruction;
};

/* Takes a NOTE_ILLEGAL or a NOTE_LACKS_CALL of the program of that name. */
void lack_note(struct lack *lack, const struct note *note, enum guest guest, const char *name);
