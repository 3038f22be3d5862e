/* Has lines, branches and functions that run often, once and never. */
static volatile int total;

static inline __attribute__((always_inline)) void add(int amount)
{
	total += amount;
}

static void never(int amount)
{
	if (amount > 3) /* unreached */
		total = 0;
}

static int classify(int number)
{
	if (number % 4 == 0) /* quarter */
		return 1;
	if (number > 1000) /* one way */
		never(number);
	return 2;
}

static int depth(int levels)
{
	if (!levels)
		return 0;
	return depth(levels - 1) + 1;
}

int main(void)
{
	for (int i = 0; i < 100; i++) {
		if (classify(i) == 1)
			add(i);
		else
			add(-1);
	}
	total += depth(7);
	return 0;
}
