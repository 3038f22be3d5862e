/* `hwtrace doctor`, which prints what record/doctor.h finds. */
#include "record/doctor.h"

#include <stdio.h>

#include "options.h"

static const char *const verdict_names[] = {
	[VERDICT_FINE] = "ok",
	[VERDICT_LIMITED] = "limited",
	[VERDICT_BLOCKED] = "NO",
};

static void print_finding(const struct finding *finding)
{
	printf("%-15s %-8s %s\n", finding->topic, verdict_names[finding->verdict], finding->text);
	if (finding->cure)
		printf("%-24s cure: %s\n", "", finding->cure);
}

static struct hwt_error *conclude(const struct diagnosis *diagnosis)
{
	if (diagnosis->can_trace) {
		puts("\nThis machine can trace on hardware.");
		return NULL;
	}
	/* The conclusion comes last, even where both streams go to one pipe. */
	fflush(stdout);
	return error_new(HWT_ERROR_UNSUPPORTED, "this machine cannot trace on hardware, %s",
			 diagnosis->can_emulate ? "but `record --emulate` can run under QEMU"
						: "and `record --emulate` needs QEMU");
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	const struct usage usage = {
		.synopsis = "doctor",
		.description =
			"Says whether this machine can trace, and if not, why and what would "
			"cure it.\nThe status is 0 only if it can trace on hardware.",
		.examples = "  hwtrace doctor\n"
			    "  hwtrace doctor && hwtrace record -e intel_pt//u -- ls\n",
	};
	struct diagnosis diagnosis;
	(void)global;

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (!error)
		error = doctor_examine(&diagnosis);
	if (error)
		return error;
	for (size_t i = 0; i < DOCTOR_TOPICS; i++)
		print_finding(&diagnosis.findings[i]);
	return conclude(&diagnosis);
}

const struct command doctor_command = {"doctor", "say whether this machine can trace", run};
