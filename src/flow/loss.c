#include "flow/loss.h"

const struct loss_words *loss_words(enum loss loss)
{
	static const struct loss_words words[LOSS_KINDS] = {
		[LOSS_UNSYNCED] = {"unsynchronised", "stretches of trace that never synchronise",
				   "they are too short, or not of this format"},
		[LOSS_UNTRACED] = {"untraced", "programs or threads that ran and were not traced",
				   "nothing that they did is counted"},
		[LOSS_COLLISION] = {"collisions", "stops of the trace where its buffer wrapped",
				    "record with a larger -m ,SIZE"},
		[LOSS_PARTIAL] = {"partial_buffers", "trace buffers with holes",
				  "the kernel had to pause the trace, as for a guest"},
		[LOSS_UNSAVED] = {"unsaved_buffers", "trace buffers that were not saved",
				  "the kernel announced them, and the file lacks them"},
		[LOSS_SAMPLES] = {"lost_samples", "samples lost", "record with a larger -m SIZE"},
		[LOSS_THROTTLE] = {"throttles", "times that the kernel throttled an event",
				   "sample less often"},
		[LOSS_UNKNOWN_SOURCE] = {"unknown_source",
					 "stretches of trace from an unknown trace unit",
					 "its id is damaged, or was never announced"},
		[LOSS_UNFOLLOWED] = {"unfollowed",
				     "stretches of code whose path is not in the trace",
				     "Q elements, or Jazelle"},
		[LOSS_BAD_TIME] = {"bad_timestamps", "damaged timestamps",
				   "the time stands still until the next one"},
		[LOSS_UNSURE_THREAD] = {"unsure_thread",
					"stretches of trace that may have the wrong thread",
					"record with timestamps, or outside the container"},
		[LOSS_UNSURE_CODE] = {"unsure_code",
				      "visits to code that was replaced, perhaps only later",
				      "record with timestamps"},
	};

	return &words[loss];
}
