/* Calls one function 30,000 times and another 10,000 times, for profilers to find. */
#include "marks.h"

static volatile int total;

KEPT void often(int amount);
KEPT void seldom(int amount);

void often(int amount)
{
	total += amount;
}

void seldom(int amount)
{
	total -= amount;
}

int main(void)
{
	for (int i = 0; i < 40000; i++) {
		if (i % 4)
			often(i & 1);
		else
			seldom(i & 2);
	}
	return 0;
}
