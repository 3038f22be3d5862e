/* Generates two functions in turn at one address, moves the second, and writes a jitdump. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CODE ((char *)0x20000000)
#define MOVED (CODE + 0x100)

/* Two NOPs and a return; and a jump over a NOP to a NOP and a return. */
#ifdef __aarch64__
static const uint32_t first[] = {0xd503201f, 0xd503201f, 0xd65f03c0};
static const uint32_t second[] = {0x14000002, 0xd503201f, 0xd503201f, 0xd65f03c0};
#else
static const uint8_t first[] = {0x90, 0x90, 0xc3};
static const uint8_t second[] = {0xeb, 0x01, 0x90, 0x90, 0xc3};
#endif

static FILE *dump;

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void put_head(uint64_t kind, uint64_t size, const char *address)
{
	uint64_t head[] = {kind | (32 + size) << 32, now(), getpid(), (uintptr_t)address};
	fwrite(head, sizeof(head), 1, dump);
}

static void put_load(const char *name, const void *code, size_t size, uint64_t index)
{
	uint64_t fields[] = {(uintptr_t)CODE, size, index};
	put_head(0, sizeof(fields) + strlen(name) + 1 + size, CODE);
	fwrite(fields, sizeof(fields), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, size, 1, dump);
}

static void put_move(size_t size, uint64_t index)
{
	uint64_t fields[] = {(uintptr_t)CODE, (uintptr_t)MOVED, size, index};
	put_head(1, sizeof(fields), MOVED);
	fwrite(fields, sizeof(fields), 1, dump);
}

static void run(char *address, const void *code, size_t size)
{
	memcpy(address, code, size);
	__builtin___clear_cache(address, address + size);
	((void (*)(void))address)();
}

int main(void)
{
	char name[32];
	uint64_t header[] = {0x4a695444 | 1ULL << 32, 40, (uint64_t)getpid() << 32, now(), 0};

	sprintf(name, "jit-%d.dump", getpid());
	dump = fopen(name, "w+");
	fwrite(header, sizeof(header), 1, dump);
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED ||
	    mmap(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		return 1;

	put_load("first", first, sizeof(first), 1);
	run(CODE, first, sizeof(first));
	put_load("second", second, sizeof(second), 2);
	run(CODE, second, sizeof(second));
	put_move(sizeof(second), 2);
	run(MOVED, second, sizeof(second));
	return fclose(dump);
}
