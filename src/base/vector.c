#include "base/vector.h"

#include <stdint.h>

void *vector_grow(void *items, size_t *capacity, size_t count, size_t more, size_t item_size)
{
	if (more > SIZE_MAX / 2 - count)
		return items;

	size_t wanted = MAX(count + more, MAX(*capacity * 2, 4));
	void *grown = reallocarray(items, wanted, item_size);
	if (!grown)
		return items;
	*capacity = wanted;
	return grown;
}
