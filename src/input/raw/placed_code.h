/*
 * A trace without sideband does not say what code ran, so the user names it: ELF, Intel HEX and
 * S-record files, plain bytes, or page dumps. These functions add it to a recording's
 * `placed_code`.
 */
#pragma once

#include "input/recording.h"

MUST_CHECK struct hwt_error *placed_code_add(struct recording *recording, struct placed_code code);

/*
 * `spec` is the path of an ELF, Intel HEX or S-record file, or FILE@ADDRESS[:OFFSET:SIZE]. A size
 * that runs past the end of the file stops there.
 */
MUST_CHECK struct hwt_error *placed_code_add_image(struct recording *recording, const char *spec);

/* PREFIX.addr has the 64-bit address of each page of PREFIX.dump. Adjacent pages become one. */
MUST_CHECK struct hwt_error *placed_code_add_pages(struct recording *recording, const char *prefix);
