#include "analysis/diff/first.h"

#include "analysis/diff/parting_stacks.h"

/* The two runs' clocks are unrelated, so the rare parting that is placed in B comes after A's. */
static int compare_partings(const void *left, const void *right)
{
	const struct parting *a = left, *b = right;
	int order = COMPARE(a->outcome, b->outcome);

	if (!order && a->outcome == PARTING_PARTED)
		order = a->side != b->side ? COMPARE(a->side, b->side) : COMPARE(a->ns, b->ns);
	return order ? order : COMPARE(a->thread, b->thread);
}

struct hwt_error *first_difference_find(struct first_difference *first,
					struct session *const sessions[SIDES],
					const name_list *binaries)
{
	struct code_choice choice = {binaries, {sessions[0]->call.image, sessions[1]->call.image}};
	struct hwt_error *error = partings_find(&first->partings, sessions, &choice);

	for (int side = 0; !error && side < SIDES; side++)
		error = parting_stacks_find(&first->partings, side, &first->calls[side],
					    sessions[side]);
	vector_sort(&first->partings, compare_partings);
	return error;
}

void first_difference_free(struct first_difference *first)
{
	partings_free(&first->partings);
	for (int side = 0; side < SIDES; side++)
		calls_free(&first->calls[side]);
}
