#include "flow/protocol.h"

#include "coresight/decoder.h"
#include "pt/decoder.h"

static const struct protocol {
	enum trace_kind kind;
	struct hwt_error *(*open)(const struct decoder_inputs *inputs, struct decoder **decoder);
} protocols[] = {
	{TRACE_INTEL_PT, pt_decoder_open},
	{TRACE_CORESIGHT, etm_decoder_open},
};

struct hwt_error *decoder_open(const struct decoder_inputs *inputs, struct decoder **decoder)
{
	const struct recording *recording = inputs->recording;

	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
		if (protocols[i].kind == recording->kind)
			return protocols[i].open(inputs, decoder);
	return error_new(HWT_ERROR_UNSUPPORTED, "%s: no decoder for its kind of trace",
			 recording->path);
}
