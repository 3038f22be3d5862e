/*
 * Preloaded into hwtrace, in place of a kernel with trace hardware.
 *
 * With STAND_IN_SOCKET, each call on an event is a question to kernel.py, on that descriptor. An
 * event is then a FIFO, and its rings are a file. Without it the real kernel serves, with a dummy
 * for the trace event. STAND_IN_KCORE is a file to be opened for /proc/kcore, and STAND_IN_PAGE
 * the size of a page for planning. SYSFS_PATH passes for the kernel's own tree if kernel.py serves.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum {
	MAX_FDS = 4096
};

static int kernel = -1;
static long page_size;
/* By descriptor. 0 for what is not an event. */
static long event_ids[MAX_FDS];

__attribute__((constructor)) static void set_up(void)
{
	/* A launcher such as prlimit has to pass us on. */
	if (strcmp(program_invocation_short_name, "hwtrace") != 0)
		return;
	const char *number = getenv("STAND_IN_SOCKET");
	if (number) {
		kernel = (int)strtol(number, NULL, 10);
		fcntl(kernel, F_SETFD, FD_CLOEXEC);
	}
	const char *page = getenv("STAND_IN_PAGE");
	page_size = page ? strtol(page, NULL, 10) : 0;
	unsetenv("LD_PRELOAD");
}

static long id_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS ? event_ids[fd] : 0;
}

/* An answer is a negative errno, or a number and perhaps a file, which is then opened. */
__attribute__((format(printf, 2, 3))) static long ask(int open_flags, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vdprintf(kernel, format, arguments);
	va_end(arguments);

	char answer[4096] = {0}, *path;
	if (read(kernel, answer, sizeof(answer) - 1) <= 0)
		abort();
	long number = strtol(answer, &path, 10);
	if (number < 0) {
		errno = (int)-number;
		return -1;
	}
	if (!*path)
		return number;
	int fd = open(path + 1, open_flags | O_CLOEXEC);
	if (fd < 0 || fd >= MAX_FDS)
		abort();
	event_ids[fd] = number;
	return fd;
}

static long open_event(struct perf_event_attr *attr, int pid, int cpu, int leader)
{
	char bytes[2 * PERF_ATTR_SIZE_VER7 + 1];

	for (size_t i = 0; i < PERF_ATTR_SIZE_VER7; i++)
		snprintf(bytes + 2 * i, sizeof("00"), "%02x", ((const unsigned char *)attr)[i]);
	if (kernel >= 0)
		return ask(O_RDONLY | O_NONBLOCK, "open %s %d %d %ld\n", bytes, pid, cpu,
			   id_of(leader));
	if (attr->type == PERF_TYPE_BREAKPOINT)
		return REAL(syscall)(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	struct perf_event_attr dummy = *attr;
	dummy.size = sizeof(dummy);
	dummy.type = PERF_TYPE_SOFTWARE;
	dummy.config = PERF_COUNT_SW_DUMMY;
	long fd = REAL(syscall)(SYS_perf_event_open, &dummy, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd >= 0 && fd < MAX_FDS)
		event_ids[fd] = 1;
	return fd;
}

long syscall(long number, ...)
{
	va_list list;
	va_start(list, number);
	void *first = va_arg(list, void *);
	long rest[5];
	for (int i = 0; i < 5; i++)
		rest[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open && first)
		return open_event(first, (int)rest[0], (int)rest[1], (int)rest[2]);
	return REAL(syscall)(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list list;
	va_start(list, request);
	void *argument = va_arg(list, void *);
	va_end(list);
	long id = kernel >= 0 ? id_of(fd) : 0;
	switch (id ? request : 0) {
	case PERF_EVENT_IOC_ID:
		*(long *)argument = id;
		return 0;
	case PERF_EVENT_IOC_ENABLE:
	case PERF_EVENT_IOC_DISABLE:
		return (int)ask(0, "switch %ld %d\n", id, request == PERF_EVENT_IOC_ENABLE);
	case PERF_EVENT_IOC_SET_OUTPUT:
		return (int)ask(0, "output %ld %ld\n", id, id_of((int)(long)argument));
	case PERF_EVENT_IOC_SET_FILTER:
		return (int)ask(0, "filter %ld %s\n", id, (const char *)argument);
	default:
		return REAL(ioctl)(fd, request, argument);
	}
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	if (!id_of(fd) || (kernel < 0 && !offset))
		return REAL(mmap64)(address, size, protection, flags, fd, offset);
	if (kernel < 0)
		return REAL(mmap64)(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	int file = (int)ask(O_RDWR, "map %ld %zu %lld %d\n", id_of(fd), size, (long long)offset,
			    !!(protection & PROT_WRITE));
	if (file < 0)
		return MAP_FAILED;
	void *ring = REAL(mmap64)(NULL, size, protection, flags, file, offset);
	close(file);
	return ring;
}

/* As with an event, polling takes the wake-up back. */
int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	if (kernel >= 0 && count > 1)
		ask(0, "poll\n");
	int ready = REAL(poll)(fds, count, timeout);
	char wakeups[64];
	for (nfds_t i = 0; kernel >= 0 && i < count; i++)
		if (id_of(fds[i].fd) && fds[i].revents & POLLIN &&
		    read(fds[i].fd, wakeups, sizeof(wakeups)) < 0)
			abort();
	return ready;
}

int close(int fd)
{
	if (id_of(fd) && kernel >= 0)
		ask(0, "close %ld\n", id_of(fd));
	if (id_of(fd))
		event_ids[fd] = 0;
	return REAL(close)(fd);
}

int statfs64(const char *path, struct statfs64 *status)
{
	int result = REAL(statfs64)(path, status);
	const char *tree = getenv("SYSFS_PATH");
	if (kernel >= 0 && tree && strcmp(path, tree) == 0)
		status->f_type = SYSFS_MAGIC;
	return result;
}

long sysconf(int name)
{
	return name == _SC_PAGESIZE && page_size ? page_size : REAL(sysconf)(name);
}

int open64(const char *path, int flags, ...)
{
	va_list list;
	va_start(list, flags);
	int mode = va_arg(list, int);
	va_end(list);
	const char *kcore = getenv("STAND_IN_KCORE");
	return REAL(open64)(kcore && strcmp(path, "/proc/kcore") == 0 ? kcore : path, flags, mode);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
