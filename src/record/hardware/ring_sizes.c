#include "record/hardware/ring_sizes.h"

#include <limits.h>
#include <linux/capability.h>
#include <unistd.h>

enum {
	KIB = 1024,
	BEST_AUX_SIZE = 4096 * KIB,
	BEST_DATA_SIZE = 512 * KIB,
	/*
	 * A lost mapping spoils all the trace that runs in it, so the sideband makes way for the
	 * trace only down to this, until the trace is as small.
	 */
	SAFE_DATA_SIZE = 128 * KIB,
};

static uint64_t page_size(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t ring_least_aux_size(void)
{
	return 2 * page_size();
}

/* The kernel counts in whole pages, and rounds each limit down. */
uint64_t ring_allowance(const struct machine_facts *facts, size_t online_cpus)
{
	if (machine_has_capability(facts, CAP_IPC_LOCK) || facts->paranoid < 0 ||
	    facts->memlock_limit > INT64_MAX)
		return UINT64_MAX;

	uint64_t page = page_size();
	uint64_t for_each_cpu = (uint64_t)MIN(MAX(facts->mlock_kb, 0), INT_MAX) * KIB / page;
	return (online_cpus * for_each_cpu + facts->memlock_limit / page) * page;
}

uint64_t ring_cost(const struct ring_demand *demand, struct ring_sizes sizes)
{
	return demand->data_rings * (page_size() + sizes.data) + demand->aux_rings * sizes.aux;
}

/* The smallest ring that holds so many bytes. */
static uint64_t ring_for(uint64_t bytes)
{
	uint64_t size = page_size();
	while (size < bytes && size << 1)
		size <<= 1;
	return size;
}

struct ring_sizes ring_sizes_within(const struct ring_demand *demand, uint64_t allowance)
{
	const struct ring_sizes *asked = &demand->asked;
	const struct ring_sizes best = {ring_for(asked->data ? asked->data : BEST_DATA_SIZE),
					ring_for(asked->aux ? asked->aux : BEST_AUX_SIZE)};
	const struct ring_sizes least = {asked->data ? best.data : page_size(),
					 asked->aux ? best.aux : ring_least_aux_size()};
	struct ring_sizes sizes = best;

	while (ring_cost(demand, sizes) > allowance) {
		bool aux_can_shrink = sizes.aux > least.aux;
		if (sizes.data > least.data &&
		    (!aux_can_shrink || sizes.data > MIN(sizes.aux, SAFE_DATA_SIZE)))
			sizes.data /= 2;
		else if (aux_can_shrink)
			sizes = (struct ring_sizes){best.data, sizes.aux / 2};
		else
			break;
	}
	return sizes;
}

/* It is emptied each millisecond, and a hit takes the CPU a microsecond or so. */
uint64_t ring_size_for_hits(void)
{
	return MAX(UINT64_C(128) << 10, (uint64_t)sysconf(_SC_PAGESIZE));
}
