#include "protocol/coresight/protocol.h"

#include "protocol/coresight/decoder.h"
#include "protocol/coresight/dump.h"
#include "protocol/coresight/info.h"
#include "protocol/coresight/metadata.h"

const struct protocol coresight_protocol = {
	.kind = (enum trace_kind)3,
	.name = "Arm CoreSight",
	.read_metadata = etm_setup_read,
	.raw = &etm_raw_ops,
	.snapshot = &etm_snapshot_ops,
	.open_decoder = etm_decoder_open,
	.samples = &etm_sample_rules,
	.recording = &etm_recording_ops,
	.dump = {etm_dump_open, etm_dump_buffer, etm_dump_warnings, etm_dump_close},
	.info.clock_name = "system counter",
	/* A ring is not a stream: it can hold the trace of several CPUs. */
	.info.queues_title = "Buffers",
	.info.print_sections = etm_print_info,
	.native_isa = ISA_A64,
	.log_file = "cs_etm.log",
	.shows_only_branches = true,
	.can_be_empty = true,
};
