/* Calls whose number and length are known: of 200 requests, the one numbered 150 is slow. */
#include <ucontext.h>

#include "marks.h"

static volatile int sink;
static ucontext_t scheduler, coroutine;

KEPT static void spin(int rounds)
{
	while (rounds--)
		sink++; /* the hot line */
}

KEPT static void stall(void)
{
	spin(100000);
	sink++;
}

KEPT static void handle(int request)
{
	spin(request % 4 ? 10 : 1000);
	if (request == 150)
		stall();
	sink++;
}

KEPT static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		spin(500);
	sink++;
}

KEPT static void yielder(void)
{
	for (int i = 0; i < 3; i++)
		swapcontext(&coroutine, &scheduler);
	sink++;
}

KEPT static void run_coroutine(void)
{
	static char stack[1 << 16];

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, yielder, 0);
	for (int i = 0; i < 4; i++) {
		swapcontext(&scheduler, &coroutine);
		spin(2000);
	}
	sink++;
}

int main(void)
{
	for (int request = 0; request < 200; request++)
		handle(request);
	descend(40);
	run_coroutine();
	return 0;
}
