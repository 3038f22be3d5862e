#include "record/emulate/door.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

union rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
};

bool descriptors_send(int socket, const void *data, size_t size,
		      const struct descriptors *descriptors)
{
	size_t length = descriptors->count * sizeof(int);
	union rights rights = {.room = ""};
	struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = CMSG_SPACE(length)};

	rights.header = (struct cmsghdr){CMSG_LEN(length), SOL_SOCKET, SCM_RIGHTS};
	memcpy(rights.room + CMSG_LEN(0), descriptors->fds, length);
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

ssize_t descriptors_receive(int socket, void *data, size_t size, struct descriptors *descriptors)
{
	union rights rights;
	struct msghdr message = {.msg_iov = &(struct iovec){data, size},
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights)};
	ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	descriptors->count = 0;
	if (received >= 0 && CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS) {
		descriptors->count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(descriptors->fds, rights.room + CMSG_LEN(0),
		       descriptors->count * sizeof(int));
	}
	/* Some were dropped for want of room, so the rest mean nothing. */
	if (message.msg_flags & MSG_CTRUNC)
		descriptors_close(descriptors);
	return received;
}

void descriptors_close(struct descriptors *descriptors)
{
	while (descriptors->count)
		close(descriptors->fds[--descriptors->count]);
}
