/* main() and a coroutine take turns. Each of its three calls of step() yields once. */
#include <ucontext.h>

static ucontext_t home, away;
static volatile int steps;

__attribute__((noinline)) static void step(void)
{
	swapcontext(&away, &home);
	steps++;
}

static void coroutine(void)
{
	while (steps < 3)
		step();
}

int main(void)
{
	static char stack[1 << 16];

	getcontext(&away);
	away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	while (steps < 3)
		swapcontext(&home, &away);
	return 0;
}
