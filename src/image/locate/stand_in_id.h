/*
 * A file that has no build id would be taken for any other of the same path: a later build, or the
 * host's in place of a container's. So the recorder gives it an id that is made from its contents.
 * Where is_stand_in_id() holds, a search compares with stand_in_id_of() each file that it finds.
 */
#pragma once

#include "base/build_id.h"
#include "base/reader.h"

struct build_id stand_in_id_of(struct bytes contents);

/* The same, by reading. It is empty if that fails. */
struct build_id stand_in_id_of_file(int fd);

bool is_stand_in_id(const struct build_id *id);

/* The stand-in for a file that was gone before the recorder could read it. */
struct build_id unread_file_id(void);

bool is_unread_file_id(const struct build_id *id);
