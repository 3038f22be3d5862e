/*
 * Where the guest's trace goes: a TMC-ETR, which mixes its sources in frames and writes them round
 * a buffer in RAM, and a CPU's own buffer, which takes bare trace.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "module/board.h"

struct etr {
	uint32_t *registers;
	uint8_t *ram;
	bool capturing, wrapped;
	uint64_t base;
	uint32_t size, written;

	uint8_t frame[16];
	unsigned filled;
	/* The source of the latest byte, or -1 if the next has to name its own. */
	int id;
};

/* Answers the driver's store to the register with this index. */
void etr_obey(struct etr *etr, unsigned index);
void etr_put(struct etr *etr, uint8_t id, uint8_t byte);

void trace_buffer_put(struct trace_buffer *buffer, uint8_t *ram, uint8_t byte);
