/* Loads, calls and unloads each library in turn, so that they come to share an address. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*entry)(void) = library ? (void (*)(void))dlsym(library, "entry") : 0;
		if (!entry)
			return 1;
		entry();
		dlclose(library);
	}
	return 0;
}
