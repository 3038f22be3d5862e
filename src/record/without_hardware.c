/* Linked only while no earlier member of the library defines this. */
#include "record/hardware.h"

struct hwt_error *hardware_record(const struct record_plan *plan, struct record_outcome *outcome)
{
	(void)plan;
	(void)outcome;
	return error_new(HWT_ERROR_UNSUPPORTED, "this build cannot record on trace hardware");
}
