/* Call trees of known shapes: a small one, or with an argument a very wide and a very deep one. */

static volatile int sink;

static void spin(int turns)
{
	while (turns--)
		sink++;
}

/* Of its 20 calls to spin(), one is slow. */
static void serve(void)
{
	for (int i = 0; i < 20; i++)
		spin(i == 7 ? 20000 : 1000);
}

static void tidy(void)
{
	for (int i = 0; i < 10000; i++)
		sink++;
}

static void right(int depth);

/* NOLINTBEGIN(misc-no-recursion) */
static void left(int depth)
{
	if (depth) {
		left(depth - 1);
		right(depth - 1);
	}
}

static void right(int depth)
{
	if (depth) {
		right(depth - 1);
		left(depth - 1);
	}
}

static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		serve();
}
/* NOLINTEND(misc-no-recursion) */

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1) {
		left(17);
		descend(20000);
	} else {
		serve();
		tidy();
	}
	return 0;
}
