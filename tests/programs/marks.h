/* Functions that stay functions, so that a test can count how often each began. */
#pragma once

#if __has_attribute(noipa)
#define KEPT __attribute__((noipa))
#else
#define KEPT __attribute__((noinline))
#endif

#define MARK(name)                                                                                 \
	KEPT static void name(void)                                                                \
	{                                                                                          \
		__asm__ volatile("");                                                              \
	}

static inline void repeat(void (*mark)(void), int times)
{
	while (times--)
		mark();
}
