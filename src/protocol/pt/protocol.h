/* Intel PT's row in the table of protocols, and the parts of it that this folder's files define. */
#pragma once

#include "protocol/protocol.h"

extern const struct protocol pt_protocol;
extern const struct raw_ops pt_raw_ops;
extern const struct recording_ops pt_recording_ops;
extern const struct sample_rules pt_sample_rules;

MUST_CHECK struct hwt_error *pt_decoder_open(const struct decoder_inputs *inputs,
					     struct decoder **decoder);
