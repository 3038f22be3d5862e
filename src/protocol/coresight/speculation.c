#include "protocol/coresight/speculation.h"

enum {
	IDR0_TRANSACTION_START_IS_NO_ELEMENT = 1 << 30,
	/* Far more than any core has in flight. It bounds the memory that a bad trace can take. */
	MAX_DEPTH = 1 << 12,
	MAX_HELD = 1 << 16,
};

void speculation_init(struct speculation *speculation, const struct etm_source *source)
{
	speculation->held.count = speculation->first = speculation->open = speculation->committed =
		0;
	speculation->depth = MIN(source->idr8, MAX_DEPTH);
	speculation->transaction_start_is_element =
		!(source->idr0 & IDR0_TRANSACTION_START_IS_NO_ELEMENT);
	speculation->exception_return_is_element = source->profile == ARM_PROFILE_M;
}

static bool is_element(const struct speculation *speculation, enum etm_packet_type type)
{
	switch (type) {
	case ETM_ATOMS:
	case ETM_SOURCE_ADDRESS:
	case ETM_Q:
	case ETM_EXCEPTION:
	case ETM_RESET:
	case ETM_FUNCTION_RETURN:
		return true;
	case ETM_TRANSACTION_START:
		return speculation->transaction_start_is_element;
	case ETM_EXCEPTION_RETURN:
		return speculation->exception_return_is_element;
	default:
		return false;
	}
}

/* These are true whichever way the core went. */
static bool survives_cancel(enum etm_packet_type type)
{
	return type >= ETM_TIMESTAMP && type <= ETM_INSTRUMENTATION;
}

static void hold(struct speculation *speculation, const struct etm_packet *packet)
{
	if (speculation->first > speculation->held.count / 2) {
		speculation->held.count -= speculation->first;
		memmove(speculation->held.items, speculation->held.items + speculation->first,
			speculation->held.count * sizeof(*packet));
		speculation->first = 0;
	}
	if (vector_push(&speculation->held, *packet))
		speculation->open += is_element(speculation, packet->type);
	else
		speculation->out_of_memory = true;
}

static void hold_atoms(struct speculation *speculation, uint32_t atoms)
{
	for (; atoms != ETM_NO_ATOMS; atoms >>= 1)
		hold(speculation,
		     &(struct etm_packet){.type = ETM_ATOMS, .atoms = 2 | (atoms & 1)});
}

static uint32_t uncommitted(const struct speculation *speculation)
{
	return speculation->open - speculation->committed;
}

static bool commit(struct speculation *speculation, uint32_t count)
{
	if (count > uncommitted(speculation))
		return false;
	speculation->committed += count;
	return true;
}

static void commit_excess(struct speculation *speculation)
{
	if (uncommitted(speculation) > speculation->depth)
		speculation->committed = speculation->open - speculation->depth;
}

static bool cancel(struct speculation *speculation, uint32_t count)
{
	if (count > uncommitted(speculation))
		return false;

	speculation->open -= count;
	for (size_t i = speculation->held.count; count;) {
		struct etm_packet *packet = &speculation->held.items[--i];

		count -= is_element(speculation, packet->type);
		if (!survives_cancel(packet->type))
			packet->type = ETM_IGNORE;
	}
	return true;
}

/* Turns the last atom round. Any address that it led to goes. */
static bool mispredict(struct speculation *speculation)
{
	for (size_t i = speculation->held.count; i-- > speculation->first;) {
		struct etm_packet *packet = &speculation->held.items[i];
		if (packet->type == ETM_ADDRESS)
			packet->type = packet->has_context ? ETM_CONTEXT : ETM_IGNORE;
		if (packet->type == ETM_ATOMS) {
			packet->atoms ^= packet->atoms != ETM_NO_ATOMS;
			return true;
		}
	}
	return false;
}

bool speculation_add(struct speculation *speculation, const struct etm_packet *packet)
{
	bool fits = speculation->held.count - speculation->first < MAX_HELD;

	hold_atoms(speculation, packet->atoms);
	if (packet->type == ETM_COMMIT || packet->type == ETM_CYCLE_COUNT)
		return commit(speculation, packet->count);
	if (packet->type != ETM_ATOMS && packet->type != ETM_CANCEL)
		hold(speculation, packet);
	commit_excess(speculation);

	if (packet->type != ETM_CANCEL)
		return fits;
	return fits && cancel(speculation, packet->count) &&
	       (!packet->mispredict || mispredict(speculation));
}

void speculation_add_unseen(struct speculation *speculation, uint32_t count)
{
	for (count = MIN(count, MAX_DEPTH); count; count--)
		hold(speculation, &(struct etm_packet){.type = ETM_ATOMS, .atoms = ETM_NO_ATOMS});
}

const struct etm_packet *speculation_take(struct speculation *speculation)
{
	/* What follows the last committed element can still be cancelled along with a later one. */
	if (speculation->first == speculation->held.count ||
	    (!speculation->committed && speculation->open))
		return NULL;

	const struct etm_packet *packet = &speculation->held.items[speculation->first++];
	bool counts = is_element(speculation, packet->type);
	speculation->open -= counts;
	speculation->committed -= counts;
	return packet;
}

void speculation_discard(struct speculation *speculation)
{
	cancel(speculation, uncommitted(speculation));
}

void speculation_free(struct speculation *speculation)
{
	vector_free(&speculation->held);
}
