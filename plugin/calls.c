#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/compiler.h"
#include "plugin.h"

enum call {
	CALL_MMAP,
	CALL_MREMAP,
	CALL_SIGACTION,
	CALL_OLD_SIGACTION,
	CALL_SIGRETURN,
	CALL_OLD_SIGRETURN,
	CALL_EXECVE,
	CALL_EXECVEAT,
	CALL_PRCTL,
	CALL_WRITE,
	CALL_OTHER,
};

static const int16_t call_numbers[GUESTS][CALL_OTHER] = {
	[GUEST_X86_64] = {9, 25, 13, -1, 15, -1, 59, 322, 157, 1},
	[GUEST_I386] = {192, 163, 174, 67, 173, 119, 11, 358, 172, 4},
	[GUEST_AARCH64] = {222, 216, 134, -1, 139, -1, 221, 281, 167, 64},
	[GUEST_ARM] = {192, 163, 174, 67, 173, 119, 11, 387, 172, 4},
};

enum {
	/* QEMU's result for a call that it will start again. */
	RESTARTS = 512,
	MAX_STRINGS = 1 << 20
};

/* Of the call that the thread is in. */
static _Thread_local uint64_t arguments[CALL_ARGUMENTS];
/* An exec that QEMU restarts, or that the C library tries in another way, is still one exec. */
static _Thread_local bool exec_is_noted;

struct exec_call {
	/* The guest's addresses. */
	uint64_t argv, envp;
	uint64_t signal_mask;
};

static enum call call_of(int64_t number)
{
	enum call call = 0;
	while (call < CALL_OTHER && (number < 0 || call_numbers[plugin.guest][call] != number))
		call++;
	return call;
}

static bool is_exec(enum call call)
{
	return call == CALL_EXECVE || call == CALL_EXECVEAT;
}

static size_t word_size(void)
{
	return guest_is_wide(plugin.guest) ? 8 : 4;
}

static uint64_t as_word(uint64_t value)
{
	return word_size() == 4 ? (uint32_t)value : value;
}

/* A bad pointer is the program's to hear of, so it must not crash us. */
static bool is_readable(uint64_t address)
{
	char byte;
	struct iovec to = {&byte, 1}, from = {in_host(address), 1};
	return address && (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT);
}

static bool read_word(uint64_t address, uint64_t *word)
{
	*word = 0;
	if (!is_readable(address) || !is_readable(address + word_size() - 1))
		return false;
	memcpy(word, in_host(address), word_size());
	return true;
}

/* NULL if it is not all readable. */
static char *guest_string(uint64_t address)
{
	for (uint64_t at = address; is_readable(at); at += PAGE - at % PAGE)
		if (memchr(in_host(at), '\0', PAGE - at % PAGE))
			return in_host(address);
	return NULL;
}

/* The caller frees the array. NULL if it is not all readable. */
static char **guest_strings(uint64_t address)
{
	size_t count = 0;
	uint64_t word = address;

	while (word && count < MAX_STRINGS && read_word(address + count * word_size(), &word))
		count += word != 0;

	char **strings = word || (address && !is_readable(address + count * word_size()))
				 ? NULL
				 : calloc(count + 1, sizeof(*strings));
	for (size_t i = 0; strings && i < count; i++) {
		if (!read_word(address + i * word_size(), &word) ||
		    !(strings[i] = guest_string(word))) {
			free(strings);
			return NULL;
		}
	}
	return strings;
}

static void launch_program(const struct program *program, const struct exec_call *exec)
{
	char **argv = guest_strings(exec->argv), **envp = guest_strings(exec->envp);
	struct launch launch = {0};

	if (argv && envp &&
	    launch_prepare(&launch, &plugin.channel->paths, program, argv, envp,
			   &exec->signal_mask))
		execve(launch.argv[0], launch.argv, launch.envp);
	launch_free(&launch);
	free(argv);
	free(envp);
}

static void note_untraced(void)
{
	if (!exec_is_noted)
		feed_note(&(struct note){.kind = NOTE_UNTRACED}, 0);
	exec_is_noted = true;
}

static void follow_program(const char *path, const struct exec_call *exec)
{
	const struct channel *channel = plugin.channel;
	struct program program;
	enum program_status status = program_identify(path, &program);

	if (status != PROGRAM_FOUND && status != PROGRAM_OF_OTHER_MACHINE)
		return;

	if (status == PROGRAM_FOUND && *channel->paths.emulators[program.guest].qemu)
		launch_program(&program, exec);
	else
		note_untraced();
}

static void follow_exec(enum call call, uint64_t signal_mask)
{
	/* execveat has the arguments of execve between a descriptor and flags. */
	const uint64_t *shared = arguments + (call == CALL_EXECVEAT);
	const char *path = guest_string(shared[0]);
	char joined[PATH_MAX];
	struct lasting_path lasting;

	if (path && call == CALL_EXECVEAT)
		path = paths_of_execveat((int)arguments[0], path, (int)arguments[4], joined);
	if (!path)
		return;
	paths_hold(path, &lasting);
	follow_program(lasting.path, &(struct exec_call){shared[1], shared[2], signal_mask});
	paths_release(&lasting);
}

/* QEMU would run the new program natively. If this returns, it goes on to do so, or to fail. */
static void exec_under_qemu(enum call call)
{
	uint64_t signal_mask;

	/*
	 * With a signal in hand, QEMU delivers it and then restarts the call. This comes before the
	 * slow part, or a fast timer would have the call restarted for ever.
	 */
	if (!signals_hold(&signal_mask))
		return;
	follow_exec(call, signal_mask);
	signals_release(signal_mask);
}

static void note_handler(void)
{
	struct note note = {.kind = NOTE_HANDLER, .handler.signal = arguments[0]};

	/* Below it are SIG_DFL and SIG_IGN. */
	if (read_word(arguments[1], &note.handler.address) && note.handler.address >= PAGE)
		feed_note(&note, 0);
}

void calls_enter(int64_t number, const uint64_t given[CALL_ARGUMENTS])
{
	enum call call = call_of(number);

	for (size_t i = 0; i < CALL_ARGUMENTS; i++)
		arguments[i] = as_word(given[i]);
	if (call == CALL_SIGRETURN || call == CALL_OLD_SIGRETURN)
		feed_end_chunk(CHUNK_SIGNAL_RETURN);
	else
		feed_end_chunk(is_exec(call) ? CHUNK_EXEC : CHUNK_SYSTEM_CALL);

	if (call == CALL_MMAP || call == CALL_MREMAP)
		mappings_will_change();
	else if (call == CALL_SIGACTION || call == CALL_OLD_SIGACTION)
		note_handler();
	else if (is_exec(call))
		exec_under_qemu(call);
}

void calls_leave(int64_t number, int64_t result)
{
	enum call call = call_of(number);
	bool succeeded = as_word(result) < as_word(-PAGE);

	if (succeeded && (call == CALL_MMAP || call == CALL_MREMAP))
		mappings_forget(as_word(result), arguments[call == CALL_MMAP ? 1 : 2]);
	else if (succeeded && call == CALL_PRCTL && arguments[0] == PR_SET_NAME)
		names_note_own();
	else if (succeeded && call == CALL_WRITE)
		names_note_write((int)arguments[0], in_host(arguments[1]), as_word(result));
	if (succeeded && call == CALL_MMAP && arguments[2] & PROT_EXEC)
		mappings_announce_jitdump(as_word(result));
	if (is_exec(call) && result != -RESTARTS && result != -ENOSYS)
		exec_is_noted = false;
	feed_resume();
}
