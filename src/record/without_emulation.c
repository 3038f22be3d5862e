/* Linked only while no earlier member of the library defines these. */
#include "record/emulate/emulate.h"

struct hwt_error *emulation_plan(const struct record_request *request, struct emulation_plan *plan)
{
	(void)request;
	*plan = (struct emulation_plan){0};
	return error_new(HWT_ERROR_UNSUPPORTED, "this build cannot emulate");
}

struct hwt_error *emulation_record(const struct emulation_plan *plan,
				   struct record_outcome *outcome)
{
	(void)plan;
	(void)outcome;
	return error_new(HWT_ERROR_UNSUPPORTED, "this build cannot emulate");
}

void emulation_plan_free(struct emulation_plan *plan)
{
	(void)plan;
}
