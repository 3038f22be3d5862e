#include "perf/period.h"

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

void period_init(struct period *period, const struct itrace *itrace, const struct timebase *base)
{
	uint64_t length = itrace->period_unit == PERIOD_NANOSECONDS
				  ? timebase_ticks_in(base, itrace->period)
				  : itrace->period;

	*period = (struct period){.length = MAX(length, 1)};
	if (length && itrace->period_unit != PERIOD_INSTRUCTIONS) {
		/* perf rounds a period of time down to a power of two. */
		period->length = UINT64_C(1) << (63 - __builtin_clzll(length));
		period->in_ticks = true;
	}
}

static uint64_t period_start(const struct period *period, uint64_t ticks)
{
	return ticks & -period->length;
}

static uint64_t countdown_in_ticks(struct period *period)
{
	uint64_t ticks = period->ticks + !period->unbroken;
	uint64_t start = period_start(period, ticks);

	if (start > period->served) {
		if (period->unbroken)
			return 1;
		/* Time that passed while the trace was off earns no sample. */
		period->served = start;
		period->unbroken = true;
	}
	return start < period->served ? period->length : start + period->length - ticks;
}

void period_work_out(struct period *period)
{
	period->countdown = period->in_ticks ? countdown_in_ticks(period) : period->length;
}

uint64_t period_take_sample(struct period *period)
{
	if (period->in_ticks) {
		uint64_t start = period_start(period, period->ticks);
		period->served = start > period->served ? start : period->served + period->length;
	}

	uint64_t instructions = period->since_sample;
	period->since_sample = 0;
	return instructions;
}
