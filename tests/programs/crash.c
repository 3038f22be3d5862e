/* Stores to address 0 at the label `faulting`, in the middle of straight code. */
#if defined(__aarch64__)
#define STORE "str wzr, [%0]"
#elif defined(__arm__)
#define STORE "str %0, [%0]"
#else
#define STORE "movl $0, (%0)"
#endif

int main(void)
{
	__asm__ volatile("nop; last_done: nop; faulting: " STORE "; nop" : : "r"(0L) : "memory");
	return 0;
}
