/* The formats of `export` that keep every call. */
#pragma once

#include "output/export/export.h"

MUST_CHECK struct hwt_error *perfetto_export(struct session *session,
					     const struct export_request *request);

MUST_CHECK struct hwt_error *sqlite_export(struct session *session,
					   const struct export_request *request);
