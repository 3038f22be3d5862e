#include "base/vector.h"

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

/* `items` is the place of the vector's pointer, whose type is not known here. */
bool vector_extend(void *items, size_t *count, size_t *capacity, size_t size, size_t item_size)
{
	if (size <= *count)
		return true;

	char *array;
	memcpy(&array, items, sizeof(array));
	if (size > *capacity)
		array = vector_grow(array, capacity, *count, size - *count, item_size);
	if (size > *capacity)
		return false;
	memcpy(items, &array, sizeof(array));
	memset(array + *count * item_size, 0, (size - *count) * item_size);
	*count = size;
	return true;
}
