#include "record/emulate/channel.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct hwt_error *channel_open(const struct launch_paths *paths, struct channel **channel)
{
	int fd = memfd_create("hwtrace", MFD_CLOEXEC);
	struct channel *made = fd < 0 || ftruncate(fd, sizeof(*made)) != 0
				       ? MAP_FAILED
				       : mmap(NULL, sizeof(*made), PROT_READ | PROT_WRITE,
					      MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (made == MAP_FAILED) {
		struct hwt_error *error =
			error_os("cannot make the memory that is shared with QEMU");
		if (fd >= 0)
			close(fd);
		return error;
	}

	made->version = CHANNEL_VERSION;
	made->paths = *paths;
	made->fd = fd;
	snprintf(made->paths.channel, sizeof(made->paths.channel), "/proc/%d/fd/%d", getpid(), fd);
	channel_init_mutex(&made->note_lock);
	channel_init_mutex(&made->listening);
	pthread_mutex_lock(&made->listening);
	*channel = made;
	return NULL;
}

void channel_close(struct channel **channel)
{
	if (!*channel)
		return;
	pthread_mutex_unlock(&(*channel)->listening);
	close((*channel)->fd);
	munmap(*channel, sizeof(**channel));
	*channel = NULL;
}
