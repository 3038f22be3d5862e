/* Inlined calls of many shapes. How often the source calls each follows from ROUNDS. */

#define INLINED static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))

enum {
	ROUNDS = 50
};

/* No compiler knows these, so no loop can be unrolled in full or worked out. */
static volatile unsigned rounds = ROUNDS, length = 7, sink;
static unsigned values[64];

APART unsigned leaf(unsigned x)
{
	sink = x;
	return x + 1;
}

/* A scheduler mixes two of these with each other and with their caller. */
INLINED unsigned mix(unsigned x)
{
	x = (x ^ x >> 15) * 0x2c1b3c6d;
	x = (x ^ x >> 12) * 0x297a2d39;
	return x ^ x >> 15;
}

APART unsigned mixes(unsigned count)
{
	unsigned a = 1, b = 2;

	for (unsigned i = 0; i < count; i++) {
		a = mix(a + i) + 3;
		b = mix(b - i) ^ a;
	}
	return a + b;
}

/* Its first instruction is the head of its loop. */
INLINED unsigned drain(unsigned left)
{
	do
		sink = left;
	while (--left);
	return sink;
}

INLINED unsigned choose(unsigned x)
{
	if (__builtin_expect(x % 10 == 3, 0))
		return leaf(x) + leaf(x + 1);
	return mix(x);
}

INLINED unsigned sum(unsigned count)
{
	unsigned total = 0;

	for (unsigned i = 0; i < count; i++)
		total += choose(values[i] + total % 2 * 10);
	return total;
}

INLINED unsigned dispatch(unsigned x)
{
	switch (x % 7) {
	case 0:
		return leaf(x);
	case 1:
		return leaf(x * 3) + 1;
	case 2:
		return sink * 5;
	case 3:
		return leaf(x ^ 9) - 7;
	case 4:
		return sink + x;
	case 5:
		return leaf(sink) * 11;
	default:
		return sink ^ 77;
	}
}

APART unsigned shapes(unsigned count)
{
	unsigned total = 0;

	for (unsigned i = 0; i < count; i++) {
		total += drain(length);
		total += sum(length);
		total += dispatch(i);
		leaf(total);
	}
	return total;
}

/* It is called both inlined and through a pointer. */
INLINED unsigned both(unsigned x)
{
	sink = x;
	return leaf(x) + sink;
}

static unsigned (*volatile both_apart)(unsigned) = both;

INLINED void rebuild(unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		sink = sink * 3 + i;
}

INLINED void scan(unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		sink += i;
}

INLINED void serve(unsigned request)
{
	scan(request == 20 ? length * 300 : length);
	if (request == 30)
		rebuild(length * 500);
	leaf(request);
}

APART void handle(unsigned request)
{
	serve(request);
	sink = 0;
}

int main(void)
{
	unsigned total = 0;

	for (unsigned i = 0; i < 64; i++)
		values[i] = i;
	total += mixes(rounds) + shapes(rounds);
	for (unsigned i = 1; i <= rounds; i++) {
		total += both(i) + both_apart(i);
		handle(i);
	}
	sink = total;
	return 0;
}
