#include "record/emulate/channel.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool identify(const char *path, struct file_identity *identity)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return false;
	*identity = (struct file_identity){status.st_dev, status.st_ino};
	return true;
}

/* The kernel makes up the name of a socket that is bound to none. */
static bool open_door(struct channel_end *end)
{
	struct door_key *key = &end->key;

	key->address.sun_family = AF_UNIX;
	key->address_size = sizeof(key->address);
	end->door = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return end->door >= 0 &&
	       bind(end->door, (struct sockaddr *)&key->address, sizeof(sa_family_t)) == 0 &&
	       getsockname(end->door, (struct sockaddr *)&key->address, &key->address_size) == 0 &&
	       getrandom(key->secret, sizeof(key->secret), 0) == sizeof(key->secret);
}

static bool map_memory(struct channel_end *end)
{
	/* The first QEMU inherits it. */
	end->fd = memfd_create("hwtrace", 0);
	void *memory = end->fd < 0 || ftruncate(end->fd, sizeof(struct channel)) != 0
			       ? MAP_FAILED
			       : mmap(NULL, sizeof(struct channel), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_NORESERVE, end->fd, 0);
	if (memory == MAP_FAILED)
		return false;

	end->channel = memory;
	channel_init_mutex(&end->channel->note_lock);
	channel_init_mutex(&end->channel->listening);
	pthread_mutex_lock(&end->channel->listening);
	return true;
}

struct hwt_error *channel_open(struct channel_end *end, const struct emulators *emulators)
{
	*end = (struct channel_end){.emulators = emulators, .fd = -1, .door = -1};
	if (!map_memory(end) || !open_door(end))
		return error_os("cannot make the channel to QEMU");

	struct channel *channel = end->channel;
	channel->version = CHANNEL_VERSION;
	channel->emulators = *emulators;
	channel->key = end->key;
	channel->time = channel->time_moved_at = channel_real_ns();
	snprintf(channel->path, sizeof(channel->path), "/proc/%d/fd/%d", getpid(), end->fd);
	return identify("/", &channel->root) && identify("/proc", &channel->proc) &&
			       identify(channel->path, &channel->memory)
		       ? NULL
		       : error_os("emulation needs /proc");
}

/* None if one cannot be opened. */
static struct descriptors open_emulator(const struct emulator *emulator)
{
	struct descriptors files = {0};

	for (const char *path = emulator->files; *path; path += strlen(path) + 1) {
		int fd = files.count < MOST_DESCRIPTORS ? open(path, O_PATH | O_CLOEXEC) : -1;
		if (fd < 0) {
			descriptors_close(&files);
			break;
		}
		files.fds[files.count++] = fd;
	}
	return files;
}

static struct descriptors grant(const struct channel_end *end, uint32_t wish)
{
	if (wish >= DOOR_EMULATOR)
		return open_emulator(&end->emulators->of[(wish - DOOR_EMULATOR) % GUESTS]);

	int fd = wish == DOOR_CHANNEL ? dup(end->fd) : open("/proc", O_PATH | O_CLOEXEC);
	return (struct descriptors){{fd}, fd >= 0};
}

void channel_answer_door(const struct channel_end *end)
{
	struct door_request request;
	struct descriptors sender;

	for (ssize_t size;
	     (size = descriptors_receive(end->door, &request, sizeof(request), &sender)) >= 0;) {
		if (size == sizeof(request) && sender.count == 1 &&
		    !memcmp(request.secret, end->key.secret, DOOR_SECRET_SIZE)) {
			struct descriptors granted = grant(end, request.wish);
			descriptors_send(sender.fds[0], "", 1, &granted);
			descriptors_close(&granted);
		}
		descriptors_close(&sender);
	}
}

/* It has a session and a name of its own, so that what kills the recorder misses it. */
_Noreturn static void run_warden(struct channel *channel)
{
	setsid();
	prctl(PR_SET_NAME, "qemu-warden");
	closefrom(0);
	if (pthread_mutex_lock(&channel->listening) == EOWNERDEAD)
		pthread_mutex_consistent(&channel->listening);
	pthread_mutex_unlock(&channel->listening);

	channel->is_abandoned = !channel->is_closed;
	for (size_t i = 0; channel->is_abandoned && i < CHANNEL_LANES; i++) {
		struct lane *lane = &channel->lanes[i];
		if (channel->lane_is_taken[i] && lane->pid > 0 && channel_owner_lives(&lane->alive))
			kill(lane->pid, SIGKILL);
	}
	_exit(0);
}

struct hwt_error *channel_post_warden(struct channel_end *end)
{
	end->warden = fork();
	if (end->warden == 0)
		run_warden(end->channel);
	return end->warden < 0 ? error_os("cannot start a process") : NULL;
}

void channel_close(struct channel_end *end)
{
	if (!end->emulators)
		return;
	if (end->channel) {
		end->channel->is_closed = true;
		pthread_mutex_unlock(&end->channel->listening);
		munmap(end->channel, sizeof(struct channel));
	}
	if (end->warden > 0)
		waitpid(end->warden, NULL, 0);
	if (end->fd >= 0)
		close(end->fd);
	if (end->door >= 0)
		close(end->door);
	*end = (struct channel_end){0};
}
