/* Calls here() from known stacks, after each kind of detour. The argument picks the kind. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "marks.h"

/* With -DINLINED, the detours pass through inlined calls. */
#ifdef INLINED
#define FRAME_KIND inline
#else
#define FRAME_KIND KEPT
#endif

/* A function that makes no tail call. */
#define FRAME(declaration, ...)                                                                    \
	FRAME_KIND static void declaration                                                         \
	{                                                                                          \
		__VA_ARGS__;                                                                       \
		__asm__ volatile("");                                                              \
	}

MARK(here)

FRAME(callee(void), here())
static void (*volatile pointer)(void) = callee;

KEPT static void jumps(void)
{
	callee();
}

KEPT static void jumps_by_pointer(void)
{
	pointer();
}

FRAME(tail_calls(void), jumps(), jumps_by_pointer(), pointer(), here())

FRAME(descend(int depth), depth ? descend(depth - 1) : (void)0, here())
FRAME(recursion(void), descend(2), here())

KEPT static int compare(const void *a, const void *b)
{
	here();
	return *(const char *)a - *(const char *)b;
}

static char letters[] = "ba";
FRAME(library(void), qsort(letters, 2, 1, compare), here(), qsort(letters, 2, 1, compare), here())

static sigjmp_buf target;
FRAME(leap(void), here(), siglongjmp(target, 1))

KEPT static void climb(int depth)
{
	if (depth == 2 && sigsetjmp(target, 1)) {
		here();
		return;
	}
	depth ? climb(depth - 1) : leap();
	__asm__ volatile("");
}

FRAME(long_jump(void), climb(3), here())

static volatile char *page;
static volatile int rings;

FRAME(touch(void), *page = 1, here())
FRAME(on_fault(int number), (void)number, here(), mprotect((void *)page, 1, PROT_WRITE))
FRAME(on_inner(int number), (void)number, here())
FRAME(on_outer(int number), (void)number, kill(getpid(), SIGUSR2), here())
FRAME(on_fatal(int number), (void)number, leap())
FRAME(on_alarm(int number), (void)number, here(), rings++)

KEPT static void spin(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1}, NULL);
	while (!rings)
		continue;
}

static void forbid_page(void (*handler)(int))
{
	page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	signal(SIGSEGV, handler);
}

FRAME(fault(void), forbid_page(on_fault), touch(), here())
FRAME(timer(void), signal(SIGALRM, on_alarm), spin(), here())
FRAME(nested(void), signal(SIGUSR1, on_outer), signal(SIGUSR2, on_inner), kill(getpid(), SIGUSR1),
      here())

KEPT static void escape(void)
{
	forbid_page(on_fatal);
	if (!sigsetjmp(target, 1))
		touch();
	here();
	__asm__ volatile("");
}

static ucontext_t contexts[4];
static int running;

KEPT static void yield_to(int next)
{
	int last = running;
	running = next;
	swapcontext(&contexts[last], &contexts[next]);
	__asm__ volatile("");
}

FRAME(pass(int next), yield_to(next))
FRAME(first(void), here(), pass(2), here(), pass(0), here())
FRAME(second(void), here(), pass(3), here(), pass(1), here())
FRAME(third(void), here(), pass(2), here())

KEPT static void prepare(int index, void (*body)(void))
{
	getcontext(&contexts[index]);
	contexts[index].uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
	contexts[index].uc_link = &contexts[0];
	makecontext(&contexts[index], body, 0);
}

FRAME(finish(int index), running = 0, pass(index), here())
FRAME(coroutines(void), prepare(1, first), prepare(2, second), prepare(3, third), pass(1), here(),
      finish(3), finish(1), finish(2))

static const char *self;
FRAME(child(void), here(), execl(self, self, "recursion", NULL))
FRAME(spawn(void), fork() ? (void)wait(NULL) : child(), here())

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {
		{"tail_calls", tail_calls}, {"recursion", recursion}, {"library", library},
		{"long_jump", long_jump},   {"fault", fault},	      {"timer", timer},
		{"nested", nested},	    {"escape", escape},	      {"coroutines", coroutines},
		{"spawn", spawn},
	};

	if (argc != 2)
		return 2;
	self = argv[0];
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (!strcmp(argv[1], kinds[i].name))
			kinds[i].run();
	here();
	return 0;
}
