/*
 * While the recorder's /proc is in sight and the user is the same, a path leads to what we need.
 * Otherwise we ask at the recorder's door. No descriptor is kept, as the program would see it and
 * could close it, but for one case: another network has no such door.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "plugin.h"

enum {
	/* Out of the way of the program's descriptors, and within what select() can take. */
	HELD_FD = 1000
};

static struct {
	int fd;
	struct file_identity identity;
} held = {.fd = -1};

static struct file_identity identity_of(int fd)
{
	struct stat status = {0};

	fstat(fd, &status);
	return (struct file_identity){status.st_dev, status.st_ino};
}

static bool is_file(int fd, struct file_identity wanted)
{
	struct file_identity found = identity_of(fd);
	return fd >= 0 && found.device == wanted.device && found.inode == wanted.inode;
}

static int open_known(const char *path, int flags, struct file_identity wanted)
{
	int fd = open(path, flags | O_CLOEXEC);

	if (fd < 0 || is_file(fd, wanted))
		return fd;
	close(fd);
	return -1;
}

static int connect_to_door(void)
{
	const struct door_key *key = &plugin.channel->key;
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (const struct sockaddr *)&key->address, key->address_size) == 0)
		return fd;
	close(fd);
	return -1;
}

int reach_held_door(void)
{
	return is_file(held.fd, held.identity) ? held.fd : -1;
}

void reach_inherit_door(int fd)
{
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	held.identity = identity_of(fd);
	held.fd = fd;
}

void reach_hold_door(void)
{
	struct rlimit limit;
	int fd = reach_held_door() < 0 ? connect_to_door() : -1;
	if (fd < 0)
		return;

	getrlimit(RLIMIT_NOFILE, &limit);
	reach_inherit_door(fcntl(fd, F_DUPFD, (int)MIN(limit.rlim_cur - 1, HELD_FD)));
	close(fd);
}

static struct descriptors ask(uint32_t wish)
{
	struct door_request request = {.wish = wish};
	struct descriptors granted = {0};
	int door = reach_held_door(), own_door = door < 0 ? connect_to_door() : -1, ends[2];

	memcpy(request.secret, plugin.channel->key.secret, DOOR_SECRET_SIZE);
	/* Once the recorder is gone, the name of its door is anybody's to take. */
	if (channel_owner_lives(&plugin.channel->listening) &&
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
		descriptors_send(MAX(door, own_door), &request, sizeof(request),
				 &(struct descriptors){{ends[1]}, 1});
		close(ends[1]);
		feed_ring_doorbell();
		descriptors_receive(ends[0], &(char){0}, 1, &granted);
		close(ends[0]);
	}
	if (own_door >= 0)
		close(own_door);
	return granted;
}

static int ask_for_one(uint32_t wish)
{
	struct descriptors granted = ask(wish);
	return granted.count ? granted.fds[0] : -1;
}

int reach_proc(void)
{
	int fd = open_known("/proc", O_PATH, plugin.channel->proc);
	return fd < 0 ? ask_for_one(DOOR_PROC) : fd;
}

int reach_channel(void)
{
	const struct channel *channel = plugin.channel;
	struct stat status;

	if (channel->is_closed)
		return -1;
	/* In another /proc the path leads to a stranger's file, which opening could disturb. */
	int fd = stat(channel->path, &status) == 0 && status.st_ino == channel->memory.inode
			 ? open_known(channel->path, O_RDWR, channel->memory)
			 : -1;
	return fd < 0 ? ask_for_one(DOOR_CHANNEL) : fd;
}

struct descriptors reach_emulator(enum guest_id guest)
{
	return ask(DOOR_EMULATOR + guest);
}
