#include "protocol/pt/pebs.h"

#include "base/compiler.h"

enum block_type {
	BLOCK_REGISTERS = 1,
	BLOCK_BASIC = 4,
	BLOCK_MEMORY = 5,
};

static const struct item {
	uint8_t block_type, id, detail;
	/* It only stands in for another item. */
	bool yields;
} items[] = {
	{BLOCK_BASIC, 0, OTHER_IP, false},    {BLOCK_BASIC, 1, OTHER_COUNTERS, false},
	{BLOCK_BASIC, 2, OTHER_TICKS, false}, {BLOCK_MEMORY, 0, OTHER_DATA_ADDRESS, false},
	{BLOCK_REGISTERS, 1, OTHER_IP, true},
};

void pt_pebs_take(struct pt_pebs *pebs, const struct pt_packet *packet, bool in_record)
{
	if (!in_record)
		pebs->present = 0;
	if (packet->type == PT_BBP)
		pebs->block_type = packet->payload;
	if (packet->type != PT_BIP)
		return;
	for (const struct item *item = items; item < items + ARRAY_SIZE(items); item++) {
		if (item->block_type != pebs->block_type || item->id != packet->detail ||
		    (item->yields && (pebs->present >> item->detail & 1)))
			continue;
		pebs->present |= 1U << item->detail;
		pebs->values[item->detail] = packet->payload;
	}
}
