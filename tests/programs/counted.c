/* Branches and loops whose counts are known. */
#include "marks.h"

static volatile int sink;

MARK(even)
MARK(odd)
MARK(never)

static inline __attribute__((always_inline)) void tally(int value)
{
	sink += value; /* in the inlined function */
}

static void (*volatile const by_parity[])(void) = {even, odd};

KEPT static void count(int number)
{
	for (int i = 0; i < sink % 1 + number; i++) { /* the loop */
		by_parity[i % 4 == 0]();	      /* the indirect call */
		tally(i);
	}
	if (number < 0)
		never(); /* never */
	sink++;
}

int main(void)
{
	for (int round = 0; round < 5; round++)
		count(8);
	tally(1);
	return 0;
}
