/* All that the rest of the library knows of a trace protocol. src/protocol/protocols.c lists them.
 */
#pragma once

#include "protocol/decoder.h"

/* For `dump`. Only `list` is needed by a protocol that keeps no state between buffers. */
struct dump_ops {
	/* `*state` is closed even if this fails. */
	struct hwt_error *(*open)(const struct recording *recording, void **state);
	/* Prints the packets in one of the recording's buffers. */
	struct hwt_error *(*list)(const struct recording *recording, void *state,
				  struct bytes buffer, FILE *out);
	/* Has the last word, after all buffers. */
	void (*finish)(void *state, FILE *out);
	void (*close)(void *state);
};

/* For `info`. Any of the functions can be NULL. */
struct info_ops {
	/* What the trace's timestamps count, and what its queues are to it. */
	const char *clock_name, *queues_title;
	/* NULL if the cause is just that the clock does not convert. */
	const char *(*why_untimed)(const struct recording *recording);
	/* More rows of the section "Trace". */
	void (*print_setup)(const struct recording *recording, FILE *out);
	/* Whole sections, which follow the queues. */
	struct hwt_error *(*print_sections)(const struct recording *recording, FILE *out);
};

struct recording_ops;
struct sample_rules;

struct protocol {
	enum trace_kind kind;
	struct hwt_error *(*open_decoder)(const struct decoder_inputs *inputs,
					  struct decoder **decoder);
	/* How perf makes samples of its flow. See perf/sampler.h. */
	const struct sample_rules *samples;
	/* How to record it, or NULL. Only src/record looks inside. */
	const struct recording_ops *recording;
	struct dump_ops dump;
	struct info_ops info;
	/* Of code whose file does not tell. */
	enum isa native_isa;
	/* Where --itrace=d writes. */
	const char *log_file;
	/* Without --itrace, perf shows only its branches and errors. */
	bool shows_only_branches;
	/* A sound recording can lack bytes: a board's buffer stayed empty, or all were lost. */
	bool can_be_empty;
};
