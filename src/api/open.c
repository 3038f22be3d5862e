#include "api/trace.h"

#include "image/locate/locate.h"
#include "input/jit.h"
#include "input/perf/file.h"
#include "input/snapshot/snapshot.h"
#include "protocol/coresight/raw.h"

struct hwt_error *take_options(void *own, size_t own_size, const void *given)
{
	if (!given)
		return NULL;

	size_t size = *(const size_t *)given;
	if (size < sizeof(size))
		return error_new(HWT_ERROR_USAGE, "the options' size is not set");
	for (size_t i = own_size; i < size; i++)
		if (((const uint8_t *)given)[i])
			return error_new(
				HWT_ERROR_UNSUPPORTED,
				"the options need a later libhwtrace than " HWTRACE_VERSION);
	memcpy(own, given, MIN(size, own_size));
	return NULL;
}

/* False when memory runs out. */
static bool keep(struct hwt_trace *trace, const char *text, const char **copy)
{
	*copy = text ? arena_string(&trace->arena, text, strlen(text)) : NULL;
	return !text || *copy;
}

static struct hwt_error *set_search(struct hwt_trace *trace, const struct hwt_open_options *options)
{
	struct image_search *search = &trace->search;
	const char *cache = options->build_id_directory;
	char usual[PATH_MAX];

	if (!cache && !options->symfs && !trace->unpacked.has_code)
		cache = locate_default_cache(usual);
	bool kept = keep(trace, options->symfs, &search->symfs) &&
		    keep(trace, cache, &search->build_id_directory) &&
		    keep(trace, options->vmlinux, &search->vmlinux) &&
		    keep(trace, options->kallsyms, &search->kallsyms);
	return kept ? NULL : error_no_memory();
}

static struct hwt_error *open_unpacked(struct hwt_trace *trace,
				       const struct hwt_open_options *options)
{
	const char *path = trace->unpacked.path;

	if (is_snapshot(path) && (options->symfs || options->vmlinux || options->kallsyms))
		return error_new(HWT_ERROR_USAGE, "%s: an Arm snapshot holds its own code", path);
	if (is_snapshot(path))
		return recording_open_snapshot(
			path,
			&(struct snapshot_options){.images = options->images,
						   .image_count = options->image_count},
			&trace->recording);
	if (options->image_count)
		return error_new(HWT_ERROR_USAGE, "%s: only an Arm snapshot takes images", path);

	struct hwt_error *error = set_search(trace, options);
	return error ? error
		     : recording_open_mapped(path, &trace->unpacked.contents, &trace->recording);
}

static struct hwt_error *open_path(struct hwt_trace *trace, const char *path,
				   const struct hwt_open_options *options)
{
	/* A child would be a surprise to a program that waits for its own. */
	trace->unpacked.folder.must_not_fork = true;

	struct hwt_error *error = unpack_input(&trace->unpacked, path);
	if (error)
		return error;
	error = open_unpacked(trace, options);
	error = unpack_finish(&trace->unpacked, error, trace->recording, &trace->search);
	return error ? error : recording_add_jit_code(trace->recording, trace->search.symfs);
}

static struct hwt_error *open_session(struct hwt_trace *trace)
{
	struct hwt_error *error = session_open(&trace->session, trace->recording, &trace->search,
					       &(struct decode_options){0});
	if (error)
		return error;

	const struct decoder *decoder = trace->session.decoder;
	const char *copy;

	vector_for_each(warning, &trace->recording->warnings)
		if (!vector_push(&trace->warnings, *warning))
			return error_no_memory();
	for (size_t i = 0; i < decoder->warning_count; i++)
		if (!keep(trace, decoder->warnings[i]->message, &copy) ||
		    !vector_push(&trace->warnings, copy))
			return error_no_memory();
	return NULL;
}

/* Takes the outcome of opening the recording. */
static struct hwt_error *finish(struct hwt_trace **result, struct hwt_error *error)
{
	struct hwt_trace *trace = *result;

	if (!error && trace->recording)
		error = open_session(trace);
	trace->is_at_start = true;
	if (error) {
		hwt_close(trace);
		*result = NULL;
	}
	return error;
}

struct hwt_error *hwt_open(const char *path, const struct hwt_open_options *options,
			   struct hwt_trace **trace)
{
	struct hwt_open_options own = {0};

	*trace = calloc(1, sizeof(**trace));
	if (!*trace)
		return error_no_memory();
	struct hwt_error *error = take_options(&own, sizeof(own), options);
	return finish(trace, error ? error : open_path(*trace, path, &own));
}

static struct hwt_error *describe_pt(const struct hwt_memory_options *options,
				     struct raw_options *raw)
{
	if (options->core || options->timestamp_hz || options->register_count)
		return error_new(HWT_ERROR_USAGE, "Intel PT has no use for Arm's options");
	if (options->mtc_period > PT_MAX_MTC_PERIOD ||
	    !options->tsc_ctc_numerator != !options->tsc_ctc_denominator)
		return error_new(HWT_ERROR_USAGE,
				 "MTC packets need a period up to 15, and both parts of the ratio");

	raw->kind = TRACE_INTEL_PT;
	raw->pt = (struct pt_config){
		.family = options->family,
		.model = options->model,
		.stepping = options->stepping,
		.nominal_ratio = options->nominal_ratio,
		.mtc = options->tsc_ctc_numerator,
		.mtc_period = options->mtc_period,
		.tsc_ctc_numerator = options->tsc_ctc_numerator,
		.tsc_ctc_denominator = options->tsc_ctc_denominator,
	};
	raw_assume_pt(raw);
	return NULL;
}

static struct hwt_error *describe_arm(const struct hwt_memory_options *options,
				      struct raw_options *raw)
{
	static const enum etm_protocol protocols[] = {
		[HWT_ETM4] = ETM_V4, [HWT_ETE] = ETM_ETE, [HWT_ETM3] = ETM_V3, [HWT_PTM] = ETM_PTM};
	struct arm_options arm = {.profile = options->core, .timestamp_hz = options->timestamp_hz};

	if (options->protocol >= ARRAY_SIZE(protocols))
		return error_new(HWT_ERROR_UNSUPPORTED, "there is no protocol %u",
				 options->protocol);
	if (options->family || options->nominal_ratio || options->tsc_ctc_numerator)
		return error_new(HWT_ERROR_USAGE, "an Arm trace has no use for Intel PT's options");
	if (options->timestamp_hz > TIMEBASE_MAX_HZ)
		return error_new(HWT_ERROR_USAGE, "no clock is as fast as that timestamp_hz");
	for (size_t i = 0; i < options->register_count; i++) {
		const struct hwt_register *given = &options->registers[i];
		if (!arm_options_set_register(&arm, given->name, strlen(given->name), given->value))
			return error_new(HWT_ERROR_USAGE, "there is no register %s", given->name);
	}
	raw->kind = TRACE_CORESIGHT;
	raw->etm.protocol = protocols[options->protocol];
	return arm_options_apply(&arm, raw);
}

static struct hwt_error *open_bytes(struct hwt_trace *trace, struct bytes bytes,
				    const struct hwt_memory_options *options)
{
	struct raw_options raw = {.code_reader = {options->read_code, options->context}};

	if (!options->read_code)
		return error_new(HWT_ERROR_USAGE, "a trace in memory needs read_code");
	struct hwt_error *error = options->protocol == HWT_INTEL_PT ? describe_pt(options, &raw)
								    : describe_arm(options, &raw);
	return error ? error : recording_open_bytes(bytes, &raw, &trace->recording);
}

struct hwt_error *hwt_open_memory(const void *bytes, size_t size,
				  const struct hwt_memory_options *options,
				  struct hwt_trace **trace)
{
	struct hwt_memory_options own = {0};

	*trace = calloc(1, sizeof(**trace));
	if (!*trace)
		return error_no_memory();
	struct hwt_error *error = take_options(&own, sizeof(own), options);
	return finish(trace, error ? error : open_bytes(*trace, (struct bytes){bytes, size}, &own));
}

void hwt_close(struct hwt_trace *trace)
{
	if (!trace)
		return;

	event_reader_free(trace->reader);
	known_threads_free(&trace->threads);
	lines_free(&trace->lines);
	session_close(&trace->session);
	if (trace->recording)
		recording_close(trace->recording);
	unpack_close(&trace->unpacked);
	vector_free(&trace->warnings);
	arena_free(&trace->arena);
	free(trace);
}

const char *hwt_warning(const struct hwt_trace *trace, size_t index)
{
	return index < trace->warnings.count ? trace->warnings.items[index] : NULL;
}
