/* Writes each library over one file, and calls it from there. The file goes once it is loaded. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int from = open(argv[i], O_RDONLY);
		int to = open("loaded.so", O_WRONLY | O_CREAT | O_TRUNC, 0700);
		if (sendfile(to, from, 0, 1 << 30) < 0 || close(to) < 0)
			return 1;

		void *library = dlopen("./loaded.so", RTLD_NOW);
		if (!library || (i == argc - 1 && unlink("loaded.so") < 0))
			return 1;
		((void (*)(void))dlsym(library, "entry"))();
		usleep(200000);
		dlclose(library);
	}
	return 0;
}
