/*
 * The formats of `export` that hold the counts of one binary. Each chooses the binary, opens it,
 * and hands its profile to a function of writers.h. The table of formats calls those that take a
 * session, and `merge` calls export_profile() with counts that it has added up.
 */
#pragma once

#include "output/export/formats.h"
#include "output/export/profile/writers.h"

/* Writes the profile of the request's binary, or of the default, and warns of what was lost. */
MUST_CHECK struct hwt_error *export_profile(const struct profiles *profiles,
					    enum profile_format format,
					    const struct export_request *request);

struct hwt_error *export_bolt(struct session *session, const struct export_request *request);
struct hwt_error *export_llvm(struct session *session, const struct export_request *request);
struct hwt_error *export_autofdo(struct session *session, const struct export_request *request);
struct hwt_error *export_lcov(struct session *session, const struct export_request *request);
