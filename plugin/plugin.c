#include "plugin.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct plugin plugin;

static _Thread_local struct {
	int32_t pid, tid;
} forker;

static void before_fork(void)
{
	forker.pid = getpid();
	forker.tid = gettid();
	feed_note(&(struct note){.kind = NOTE_WILL_FORK}, 0);
	mappings_lock();
}

static void in_child(void)
{
	mappings_unlock();
	feed_begin_thread(NOTE_FORK, forker.pid, forker.tid);
	/* A mapping that seemed older than the fork would be written over by the parent's. */
	mappings_will_change();
}

static const char *find_argument(int argc, char **argv, const char *prefix)
{
	for (int i = 0; i < argc; i++)
		if (!strncmp(argv[i], prefix, strlen(prefix)))
			return argv[i] + strlen(prefix);
	return "";
}

static void *map_shared(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static struct channel *open_channel(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;

	struct channel *channel = lseek(fd, 0, SEEK_END) == sizeof(*channel)
					  ? map_shared(fd, sizeof(*channel))
					  : NULL;
	close(fd);
	if (!channel || channel->version != CHANNEL_VERSION)
		return NULL;
	/* Or a crash would dump every lane. */
	madvise(channel, sizeof(*channel), MADV_DONTDUMP);
	return channel;
}

bool plugin_start(const char *target_name, int argc, char **argv)
{
	signals_begin_program(find_argument(argc, argv, "mask="));
	while (plugin.guest < GUESTS && strcmp(guest_name(plugin.guest), target_name) != 0)
		plugin.guest++;
	plugin.channel = open_channel(find_argument(argc, argv, "channel="));
	plugin.ids = map_shared(-1, sizeof(*plugin.ids));
	if (plugin.guest == GUESTS || !plugin.channel || !plugin.ids ||
	    pthread_atfork(before_fork, mappings_unlock, in_child) != 0)
		return false;

	plugin.lineage = ++plugin.channel->lineages;
	snprintf(plugin.comm, sizeof(plugin.comm), "%s", find_argument(argc, argv, "comm="));
	paths_find_own_program(find_argument(argc, argv, "program="));
	feed_begin_thread(NOTE_EXEC, getppid(), getppid());
	mappings_will_change();
	return true;
}
