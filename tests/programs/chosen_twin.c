/* Namesakes for chosen.c: one of a function of its own, and one of the C library's. */
#include "marks.h"

MARK(there)

static volatile int sink;

KEPT static void step(int times)
{
	repeat(there, times);
	sink = times;
}

KEPT static void atoi(int number)
{
	sink = number;
}

void twin(int times);

void twin(int times)
{
	step(times);
	atoi(times); /* NOLINT(cert-err34-c) */
	sink = 0;
}
