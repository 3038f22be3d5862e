/*
 * CoreSight's row in the table of protocols, and the parts of it that this folder's files define.
 */
#pragma once

#include "protocol/protocol.h"

extern const struct protocol coresight_protocol;
extern const struct raw_ops etm_raw_ops;
extern const struct snapshot_ops etm_snapshot_ops;
extern const struct recording_ops etm_recording_ops;
extern const struct sample_rules etm_sample_rules;

MUST_CHECK struct hwt_error *etm_decoder_open(const struct decoder_inputs *inputs,
					      struct decoder **decoder);
