/* A program to trace: it counts the steps that take 6 to 1 in Collatz's sequence. */
#include <stdio.h>

static int halve(int number)
{
	return number / 2;
}

static int triple(int number)
{
	return 3 * number + 1;
}

static int collatz(int number)
{
	int steps = 0;
	for (; number != 1; steps++)
		number = number % 2 ? triple(number) : halve(number);
	return steps;
}

int main(void)
{
	printf("6 reaches 1 in %d steps\n", collatz(6));
	return 0;
}
