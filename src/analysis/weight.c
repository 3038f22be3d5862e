#include "analysis/weight.h"

#include "base/nearest.h"

struct hwt_error *weight_parse(const char *word, enum weight *weight)
{
	static const char *const words[] = {[WEIGHT_TIME] = "time",
					    [WEIGHT_INSTRUCTIONS] = "instructions",
					    [WEIGHT_CYCLES] = "cycles"};

	for (*weight = WEIGHT_TIME; *weight < ARRAY_SIZE(words); ++*weight)
		if (!strcmp(word, words[*weight]))
			return NULL;
	return suggest_among(
		"time instructions cycles", word,
		error_new(HWT_ERROR_USAGE, "the weight is time, instructions or cycles"));
}

struct hwt_error *weight_lacks_cycles(void)
{
	return error_new(HWT_ERROR_UNSUPPORTED,
			 "the trace has no cycles to weigh: record with -e intel_pt/cyc/ or "
			 "-e cs_etm/cycacc/");
}

struct hwt_error *weight_settle(enum weight *weight, const struct session *session)
{
	const struct decoder *decoder = session->decoder;

	if (*weight == WEIGHT_USUAL)
		*weight = decoder->has_fine_time ? WEIGHT_TIME : WEIGHT_INSTRUCTIONS;
	if (*weight == WEIGHT_TIME && !decoder->has_fine_time)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "the trace has no fine time to weigh: use --weight instructions");
	return *weight == WEIGHT_CYCLES && !decoder->has_cycles ? weight_lacks_cycles() : NULL;
}

const char *weight_unit(enum weight weight)
{
	if (weight == WEIGHT_CYCLES)
		return "cycles";
	return weight == WEIGHT_TIME ? "ns" : "instructions";
}
