/* The report as one page that needs nothing else: page.html, with its style, code and data. */
#pragma once

#include "decode/session.h"

/* Decodes the session. The file appears whole or not at all, and "-" is standard output. */
MUST_CHECK struct hwt_error *report_html_write(struct session *session, const char *path);
