/* Inlined functions to which GCC gives no linkage name, and one that has one. */
#define INLINED inline __attribute__((always_inline))

static volatile int sink;

namespace app {
struct Counter {
	INLINED void add(int number)
	{
		sink = sink + number;
	}
};

static INLINED void both(int number)
{
	sink = sink * number;
}

namespace {
INLINED void hidden(int number)
{
	sink = sink - number;
}
} // namespace
} // namespace app

namespace other {
static INLINED void both(int number)
{
	sink = sink ^ number;
}
} // namespace other

static void (*volatile both_apart)(int) = app::both;

int main(int argc, char **)
{
	app::Counter().add(argc);
	app::both(argc);
	both_apart(argc);
	app::hidden(argc);
	other::both(argc);
	return 0;
}
