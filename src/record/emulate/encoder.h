/* Encodes one thread's path as a trace unit would. */
#pragma once

#include <stdlib.h>

#include "arch/instruction.h"
#include "base/text.h"

/* A place in the code. */
struct spot {
	uint64_t address;
	enum isa isa;
};

/* The last instruction of a block, which the trace has to account for. */
struct turning {
	enum instruction_kind kind;
	bool conditional, taken;
	/* It is a call that a return is expected to match. */
	bool pushes;
	uint64_t after;
	struct spot to;
};

enum stop_cause {
	/* The instruction before the address is a system call, and has run. */
	STOP_SYSTEM_CALL,
	/* The instruction at the address has not run. */
	STOP_FAULT,
	STOP_INTERRUPT,
};

/* The protocol's own struct begins with this one. */
struct encoder {
	const struct encoder_ops *ops;
	/* The caller keeps it up. It never goes back. */
	uint64_t now;
	/* The last time that a decoder is sure to know. */
	uint64_t told;
	struct text out;

	/* Takes a piece of trace that can be decoded alone. It comes on reaching this size. */
	void (*deliver)(void *owner, struct bytes piece);
	void *owner;
	size_t piece_size;
};

struct encoder_ops {
	void (*begin)(struct encoder *encoder, struct spot spot);
	void (*turn)(struct encoder *encoder, const struct turning *turning);
	/* The same, but the target is not traced. */
	void (*leave)(struct encoder *encoder, const struct turning *turning);
	void (*stop)(struct encoder *encoder, struct spot spot, enum stop_cause cause);
	/* Tells the time now, while tracing is on. */
	void (*tell_time)(struct encoder *encoder);
	/* Delivers all there is, while tracing is off. */
	void (*flush)(struct encoder *encoder);
};

static inline void encoder_put(struct encoder *encoder, uint64_t value, size_t size)
{
	uint64_t bytes = htole64(value);

	if (text_reserve(&encoder->out, sizeof(bytes))) {
		memcpy(encoder->out.data + encoder->out.size, &bytes, sizeof(bytes));
		encoder->out.size += size;
	}
}

static inline void encoder_free(struct encoder *encoder)
{
	if (encoder)
		text_free(&encoder->out);
	free(encoder);
}
