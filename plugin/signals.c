/*
 * Carries a thread's signal mask over an exec. When QEMU catches a signal, it blocks nearly all
 * others until the guest has taken that one, and an exec in between would inherit that mask. So
 * none is let in during an exec: it stays pending for the new program, as in the kernel.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plugin.h"

/* The C library keeps signal 32 out of every mask that it sets. Only QEMU's handler blocks it. */
static const uint64_t handler_mark = UINT64_C(1) << (32 - 1);

/* Not by sigprocmask(), which would drop the mark. */
static uint64_t swap_mask(uint64_t mask)
{
	uint64_t earlier = 0;

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &earlier, sizeof(mask));
	return earlier;
}

bool signals_hold(uint64_t *mask)
{
	*mask = swap_mask(UINT64_MAX);
	if (!(*mask & handler_mark))
		return true;
	swap_mask(*mask);
	return false;
}

void signals_release(uint64_t mask)
{
	swap_mask(mask);
}

void signals_begin_program(const char *handed_mask)
{
	uint64_t inherited = swap_mask(UINT64_MAX);

	/* A mark from whoever started us would pass for a signal that QEMU has caught. */
	swap_mask((*handed_mask ? strtoull(handed_mask, NULL, 16) : inherited) & ~handler_mark);
}
