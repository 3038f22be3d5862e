/* Calls here() from known stacks, while exceptions unwind them and after. */
#include "marks.h"

extern "C" {
MARK(here)

struct guard {
	__attribute__((always_inline)) ~guard()
	{
		here();
	}
};

KEPT void fail(void)
{
	throw 1;
}

KEPT void guarded(int depth)
{
	guard held;
	depth ? guarded(depth - 1) : fail();
}

KEPT void bare(int depth)
{
	depth ? bare(depth - 1) : guarded(2);
	__asm__ volatile("");
}

KEPT void rethrows(int depth)
{
	try {
		depth ? rethrows(depth - 1) : bare(1);
	} catch (int) {
		here();
		throw;
	}
}
}

int main()
{
	try {
		rethrows(1);
	} catch (int) {
		here();
	}
	here();
}
