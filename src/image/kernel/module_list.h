/* The kernel's list of its modules: /proc/modules, or a copy of it. */
#pragma once

#include "image/image_data.h"

/* Whether the list has the module at the address where the recording has it. */
bool module_list_has(struct bytes list, const struct image *module);
