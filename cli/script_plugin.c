#include "script_plugin.h"

#include "perf/script/dlfilter.h"

static struct hwt_error *take_argument(void *target, const char *argument)
{
	struct dlfilter_options *options = target;
	return vector_push(&options->arguments, (char *)argument) ? NULL : error_no_memory();
}

static struct hwt_error *list_plugins(void *target, const char *argument)
{
	(void)target;
	(void)argument;
	dlfilter_list(stdout);
	exit_after_output();
}

const struct cli_option plugin_options[] = {
	{"dlfilter", 0, "FILE", "a plugin, written for perf, that sees and can drop each sample",
	 take_string, offsetof(struct dlfilter_options, path)},
	{"dlarg", 0, "TEXT", "an argument for it; can be repeated", take_argument, 0},
	{"list-dlfilters", 0, NULL, "list the plugins in this folder and in perf's", list_plugins,
	 0},
	{0},
};
