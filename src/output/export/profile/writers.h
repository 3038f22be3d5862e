/* The formats that are made of one binary's profile. None of them needs the recording. */
#pragma once

#include "analysis/profile/profile.h"
#include "base/text.h"
#include "image/binary_file.h"

/* Appends the whole file to `out`. The profile is settled, and is of this binary. */
typedef struct hwt_error *profile_writer(const struct profile *profile,
					 const struct binary_file *binary, struct text *out);

profile_writer profile_write_bolt, profile_write_llvm, profile_write_autofdo, profile_write_lcov;
