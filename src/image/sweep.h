/*
 * Finds the conditional branches of a binary without a trace, by decoding its code in a row.
 * Coverage needs this for code that never ran. After sweep_init(), call sweep_next_branch() over
 * each range of code.
 */
#pragma once

#include "image/binary_file.h"

/* From here on, a binary has code of one instruction set, or data. */
struct sweep_region {
	uint64_t start;
	enum isa isa;
	bool is_data;
};

struct sweep {
	const struct binary_file *binary;
	VECTOR(struct sweep_region) regions;
	/* For code before the first region. */
	struct sweep_region first;
	/* Where decoding stopped. The decoder's state holds only for what follows there. */
	uint64_t reached;
	struct instruction_decoder decoder;
};

/* `symbols` is the file that has the symbol table. False when memory runs out. */
MUST_CHECK bool sweep_init(struct sweep *sweep, const struct binary_file *binary, Elf *symbols);

/*
 * Decodes from the offset `*at`, where an instruction begins, and moves it past the next
 * conditional branch. False if there is none before `end`.
 */
bool sweep_next_branch(struct sweep *sweep, uint64_t *at, uint64_t end, uint64_t *branch);

/* Whether the instruction at an offset is a call. */
bool sweep_is_call(struct sweep *sweep, uint64_t offset);

void sweep_free(struct sweep *sweep);
