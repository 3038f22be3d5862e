/* While the path is lost in one missing file, it can enter others unseen. */
#pragma once

#include "decode/session.h"

/* If code was missing, lists the other programs and libraries that are. False without memory. */
MUST_CHECK bool gaps_find_absent(struct gaps *gaps, const struct session *session);
