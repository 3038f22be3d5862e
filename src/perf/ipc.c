#include "perf/ipc.h"

void ipc_take_mark(struct ipc *ipc, const struct mark *mark)
{
	ipc->latest = mark->payload;
	if (ipc->lags)
		ipc->instructions = mark->to;
	ipc->counted = mark->flags & CYCLES_COUNTED;
	ipc->exact = mark->flags & CYCLES_EXACT;
	if (mark->flags & CYCLES_SETTLED)
		ipc->settled = ipc->latest;
}

uint64_t ipc_cycles(const struct ipc *ipc, enum sample_kind kind)
{
	if (ipc->approximate || ipc->lags)
		return ipc->latest - ipc->told[kind].cycles;
	return ipc->counted && !ipc->exact ? 0 : ipc->settled - ipc->told[kind].cycles;
}

void ipc_stamp(struct ipc *ipc, struct sample *sample, unsigned ran)
{
	struct ipc_count *told = &ipc->told[sample->kind];

	sample->cycles = ipc_cycles(ipc, sample->kind);
	if (!sample->cycles)
		return;
	sample->instructions = ipc->instructions + (ipc->lags ? 0 : ran) - told->instructions;
	told->instructions += sample->instructions;
	told->cycles += sample->cycles;
}
