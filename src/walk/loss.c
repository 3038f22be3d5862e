#include "walk/loss.h"

const struct loss_words *loss_words(enum loss loss)
{
	static const struct loss_words words[LOSS_KINDS] = {
		[LOSS_UNSYNCED] = {"unsynchronised", "stretches of trace that never synchronise",
				   "they are too short, or not of this format"},
		[LOSS_UNTRACED] = {"untraced", "programs or threads that ran and were not traced",
				   "nothing that they did is counted"},
	};

	return &words[loss];
}
