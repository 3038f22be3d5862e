/* Functions that debug information or a user gives one name, or hardly any. */
static volatile int sink;

__attribute__((noipa)) static void keep(int number)
{
	sink = number;
}

__attribute__((noipa)) static void keep(const char *text)
{
	sink = *text;
}

template <typename T> __attribute__((noipa)) T twice(T value)
{
	return value + value;
}

int main(int argc, char **argv)
{
	auto used = [](int number) { keep(number); };
	auto unused = [](const char *text) { keep(text); };

	used(twice(1));
	used(static_cast<int>(twice(0.5)));
	if (argc > 1)
		unused(argv[1]);
	return 0;
}
