/*
 * A container's file that has no build id would be taken for the host's file of the same path. So
 * the recorder gives it an id that is made from its contents.
 */
#pragma once

#include "base/build_id.h"
#include "base/reader.h"

struct build_id stand_in_id_of(struct bytes contents);

bool is_stand_in_id(const struct build_id *id);
