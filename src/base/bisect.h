/* Binary search in anything that has an index. */
#pragma once

/*
 * The first index from `from` up to `end` for which `is_before` is false, or else `end`. That is an
 * expression in the variable `index`, and is true for all lower indexes than some, and no others.
 */
#define BISECT(index, from, end, is_before)                                                        \
	__extension__({                                                                            \
		size_t low_ = (from), high_ = (end);                                               \
		while (low_ < high_) {                                                             \
			size_t index = low_ + (high_ - low_) / 2;                                  \
			if (is_before)                                                             \
				low_ = (index) + 1;                                                \
			else                                                                       \
				high_ = (index);                                                   \
		}                                                                                  \
		low_;                                                                              \
	})
