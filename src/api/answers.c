/* The public functions that give a command's answer, as the JSON that its --json prints. */
#include "api/trace.h"
#include "output/explanation.h"

struct hwt_error *hwt_explain(struct hwt_trace *trace, const struct hwt_explain_options *options,
			      char **json)
{
	struct hwt_explain_options own = {0};
	struct explanation explanation = {0};
	struct hwt_error *error = take_options(&own, sizeof(own), options);

	*json = NULL;
	if (!error && !own.function == !own.call)
		error = error_new(HWT_ERROR_USAGE, "name either a function or a call");
	if (!error)
		error = trace_go_to_start(trace);
	if (!error)
		error = explain(&explanation, &trace->session,
				&(struct explain_request){own.function, own.call, own.limit});
	if (!error)
		error = json_to_text(explanation_json(&explanation, &trace->session), json);
	explanation_free(&explanation);
	return error_for_library(error);
}
