#include "sinks.h"

#include <string.h>

/* Indexes of 32-bit words. */
enum {
	RSZ = 0x004 / 4,
	STS = 0x00c / 4,
	RRP = 0x014 / 4,
	RWP = 0x018 / 4,
	CTL = 0x020 / 4,
	DBALO = 0x118 / 4,
	FFCR = 0x304 / 4,
};

enum {
	STS_FULL = 1 << 0,
	STS_READY = 1 << 2,
	FFCR_FLUSH = 1 << 6,
	FRAME_SIZE = 16,
	/* The last byte has a flag for each even one. */
	FLAGS = FRAME_SIZE - 1,
	/* The id is repeated this often, so that a buffer that has wrapped can be read. */
	BYTES_AN_ID = 512,
};

static void advance(struct etr *etr)
{
	if (++etr->filled < FLAGS)
		return;
	memcpy(etr->ram + (etr->base - BOARD_RAM) + etr->written, etr->frame, FRAME_SIZE);
	memset(etr->frame, 0, FRAME_SIZE);
	etr->filled = 0;
	etr->written = (etr->written + FRAME_SIZE) % etr->size;
	etr->wrapped |= !etr->written;
	if (etr->written % BYTES_AN_ID == 0)
		etr->id = -1;
}

/* An id needs an even place. If data has that, it moves up, and the flag leaves it to the old id.
 */
static void put_id(struct etr *etr, uint8_t id)
{
	unsigned pair = etr->filled / 2;
	uint8_t *even = &etr->frame[2 * pair];

	if (etr->filled % 2) {
		even[1] = even[0] | (etr->frame[FLAGS] >> pair & 1);
		etr->frame[FLAGS] |= 1 << pair;
	}
	even[0] = id << 1 | 1;
	etr->id = id;
	advance(etr);
}

void etr_put(struct etr *etr, uint8_t id, uint8_t byte)
{
	if (!etr->capturing)
		return;
	while (etr->id != id)
		put_id(etr, id);
	if (etr->filled % 2) {
		etr->frame[etr->filled] = byte;
	} else {
		etr->frame[etr->filled] = byte & 0xfe;
		etr->frame[FLAGS] |= (byte & 1) << etr->filled / 2;
	}
	advance(etr);
}

static void start(struct etr *etr)
{
	*etr = (struct etr){.registers = etr->registers,
			    .ram = etr->ram,
			    .capturing = true,
			    .base = etr->registers[DBALO],
			    .size = 4 * etr->registers[RSZ],
			    .id = -1};
	etr->registers[STS] = 0;
}

/* The last frame is filled up under the null id, and a whole frame of that follows. */
static void stop(struct etr *etr)
{
	if (!etr->capturing)
		return;
	if (etr->filled || etr->written || etr->wrapped) {
		while (etr->filled)
			etr_put(etr, 0, 0);
		do
			etr_put(etr, 0, 0);
		while (etr->filled);
	}
	etr->capturing = false;
	etr->registers[RWP] = etr->base + etr->written;
	etr->registers[RRP] = etr->base + (etr->wrapped ? etr->written : 0);
	etr->registers[STS] = STS_READY | (etr->wrapped ? STS_FULL : 0);
}

void etr_obey(struct etr *etr, unsigned index)
{
	uint32_t *value = &etr->registers[index];

	if (index == CTL && *value & 1) {
		start(etr);
	} else if (index == CTL) {
		stop(etr);
	} else if (index == FFCR && *value & FFCR_FLUSH) {
		stop(etr);
		*value &= ~FFCR_FLUSH;
	}
}

void trace_buffer_put(struct trace_buffer *buffer, uint8_t *ram, uint8_t byte)
{
	if (buffer->write == buffer->limit)
		return;
	const uint64_t *pages = (const uint64_t *)(ram + (buffer->pages - BOARD_RAM));
	ram[pages[buffer->write / BOARD_PAGE] - BOARD_RAM + buffer->write % BOARD_PAGE] = byte;
	buffer->write++;
}
