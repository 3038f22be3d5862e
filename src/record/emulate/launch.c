#include "record/emulate/launch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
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

static size_t count_strings(char *const *strings)
{
	size_t count = 0;
	while (strings[count])
		count++;
	return count;
}

/* In QEMU's options a comma is written twice. */
static void put_escaped(FILE *out, const char *name, const char *text, size_t most)
{
	fputs(name, out);
	for (; *text && most; text++, most--) {
		if (*text == ',')
			fputc(',', out);
		fputc(*text, out);
	}
}

static void put_file(FILE *out, const struct launch_request *request, size_t index)
{
	fprintf(out, "%sself/fd/%d", request->folder < 0 ? "/proc/" : "",
		request->files->fds[index]);
}

/* The loader runs QEMU, and finds each library among those that it was told to load first. */
static void put_loader_words(FILE *out, const struct launch_request *request)
{
	put_file(out, request, EMULATOR_LOADER);
	fprintf(out, "%c--preload%c", 0, 0);
	for (size_t i = EMULATOR_LIBRARIES; i < request->files->count - 1; i++) {
		put_file(out, request, i);
		fputc(':', out);
	}
	fputc(0, out);
	put_file(out, request, EMULATOR_QEMU);
}

static void put_plugin_option(FILE *out, const struct launch_request *request)
{
	enum {
		NAME_LENGTH = 15
	};
	const struct program *program = request->program;
	const char *slash = strrchr(program->path, '/');

	if (request->files) {
		fputs("file=", out);
		put_file(out, request, request->files->count - 1);
		fputs(",close=", out);
		for (size_t i = 0; i < request->files->count; i++)
			fprintf(out, ":%d", request->files->fds[i]);
	} else {
		put_escaped(out, "file=", request->emulator->plugin, SIZE_MAX);
	}
	fprintf(out, ",channel=%d,door=%d,folder=%d", request->channel, request->door,
		request->folder);
	if (request->signal_mask)
		fprintf(out, ",mask=%" PRIx64, *request->signal_mask);
	/* QEMU 10.0 lacks the function by which a plugin could ask. */
	put_escaped(out, ",program=", program->elf, SIZE_MAX);
	put_escaped(out, ",comm=", slash ? slash + 1 : program->path, NAME_LENGTH);
}

/* All the words up to the plugin's option. Returns their size, or 0 when memory runs out. */
static size_t make_words(const struct launch_request *request, char **words)
{
	size_t size;
	FILE *out = open_memstream(words, &size);
	if (!out)
		return 0;

	if (request->files)
		put_loader_words(out, request);
	else
		fputs(request->emulator->qemu, out);
	fprintf(out, "%c-plugin%c", 0, 0);
	put_plugin_option(out, request);
	return fclose(out) == 0 ? size : 0;
}

/* The loader's variables are meant for the program, and not for QEMU. -E cannot carry a comma. */
static bool is_for_guest_only(const char *variable)
{
	return !strncmp(variable, "LD_", 3) && strchr(variable, '=') && !strchr(variable, ',');
}

static const char **put_environment(const char **out, char **host, char *const *envp,
				    const char *sysroot)
{
	for (; *envp; envp++) {
		if (is_for_guest_only(*envp)) {
			*out++ = "-E";
			*out++ = *envp;
		} else {
			*host++ = *envp;
		}
		if (!strncmp(*envp, "QEMU_LD_PREFIX=", strlen("QEMU_LD_PREFIX=")))
			sysroot = "";
	}
	if (*sysroot) {
		*out++ = "-L";
		*out++ = sysroot;
	}
	return out;
}

bool launch_prepare(struct launch *launch, const struct launch_request *request)
{
	enum {
		OWN_WORDS = 16
	};
	const struct program *program = request->program;
	char *const *argv = request->argv;
	size_t variables = count_strings(request->envp), arguments = count_strings(argv);

	*launch = (struct launch){
		.argv = calloc(OWN_WORDS + program->word_count + arguments + 2 * variables,
			       sizeof(char *)),
		.envp = calloc(variables + 1, sizeof(char *)),
	};
	size_t size = make_words(request, &launch->words);
	if (!launch->argv || !launch->envp || !size)
		return false;

	const char **out = (const char **)launch->argv;
	for (size_t at = 0; at < size; at += strlen(launch->words + at) + 1)
		*out++ = launch->words + at;
	out = put_environment(out, launch->envp, request->envp, program->sysroot);
	if (!program->word_count && arguments) {
		*out++ = "-0";
		*out++ = argv[0];
	}
	*out++ = "--";
	for (size_t i = program->word_count; i--;)
		*out++ = program->words[i];
	*out++ = program->path;
	for (size_t i = 1; i < arguments; i++)
		*out++ = argv[i];
	return true;
}

void launch_free(struct launch *launch)
{
	free(launch->argv);
	free(launch->envp);
	free(launch->words);
}
