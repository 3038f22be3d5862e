#include "record/emulate/guest.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
	const char *name;
	uint16_t machine;
	const char *sysroot;
} guests[GUESTS] = {
	[GUEST_X86_64] = {"x86_64", EM_X86_64, "/usr/x86_64-linux-gnu"},
	[GUEST_I386] = {"i386", EM_386, "/usr/i686-linux-gnu"},
	[GUEST_AARCH64] = {"aarch64", EM_AARCH64, "/usr/aarch64-linux-gnu"},
	[GUEST_ARM] = {"arm", EM_ARM, "/usr/arm-linux-gnueabihf"},
};

const char *guest_name(enum guest guest)
{
	return guests[guest].name;
}

uint16_t guest_machine(enum guest guest)
{
	return guests[guest].machine;
}

union elf_header {
	Elf32_Ehdr narrow;
	Elf64_Ehdr wide;
	char text[PROGRAM_MAX_LINE];
};

/* Leaves `loader` empty if the program names none. */
static void read_loader(int fd, const union elf_header *header, char *loader, size_t size)
{
	bool wide = header->wide.e_ident[EI_CLASS] == ELFCLASS64;
	off_t at = (off_t)(wide ? header->wide.e_phoff : header->narrow.e_phoff);
	size_t entry_size = wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
	union {
		Elf32_Phdr narrow;
		Elf64_Phdr wide;
	} entry;

	memset(loader, 0, size);
	for (unsigned left = wide ? header->wide.e_phnum : header->narrow.e_phnum; left;
	     left--, at += entry_size) {
		if (pread(fd, &entry, entry_size, at) != (ssize_t)entry_size)
			return;
		if (entry.narrow.p_type == PT_INTERP &&
		    pread(fd, loader, size - 1,
			  (off_t)(wide ? entry.wide.p_offset : entry.narrow.p_offset)) >= 0)
			return;
	}
}

static void find_sysroot(int fd, const union elf_header *header, struct program *program)
{
	char loader[PROGRAM_MAX_LINE], path[2 * PROGRAM_MAX_LINE];
	const char *sysroot = guests[program->guest].sysroot;

	read_loader(fd, header, loader, sizeof(loader));
	snprintf(path, sizeof(path), "%s%s", sysroot, loader);
	if (*loader && access(loader, F_OK) != 0 && access(path, F_OK) == 0)
		snprintf(program->sysroot, sizeof(program->sysroot), "%s", sysroot);
}

static enum program_status identify_elf(int fd, const union elf_header *header,
					struct program *program)
{
	const unsigned char *ident = header->wide.e_ident;

	for (enum guest guest = 0; guest < GUESTS; guest++) {
		if (guests[guest].machine == header->wide.e_machine &&
		    ident[EI_CLASS] == (guest_is_wide(guest) ? ELFCLASS64 : ELFCLASS32) &&
		    ident[EI_DATA] == ELFDATA2LSB) {
			program->guest = guest;
			find_sysroot(fd, header, program);
			return PROGRAM_FOUND;
		}
	}
	return PROGRAM_OF_OTHER_MACHINE;
}

/* By the kernel's rule: the interpreter, and then all the rest of the line as one word. */
static bool take_script_line(struct program *program, char *line)
{
	static const char blanks[] = " \t";
	size_t length = strcspn(line, "\n");

	while (length && strchr(blanks, line[length - 1]))
		length--;
	line[length] = '\0';

	char *interpreter = line + strspn(line, blanks);
	char *rest = interpreter + strcspn(interpreter, blanks);
	if (*rest) {
		*rest++ = '\0';
		program->words[program->word_count++] = rest + strspn(rest, blanks);
	}
	program->words[program->word_count++] = program->elf = interpreter;
	return *interpreter;
}

static int open_executable(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0 || access(path, X_OK) != 0)
		return -1;
	errno = EACCES;
	return S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

enum program_status program_identify(const char *path, struct program *program)
{
	*program = (struct program){.path = path, .elf = path};

	for (size_t depth = 0;; depth++) {
		int fd = open_executable(program->elf);
		if (fd < 0)
			return PROGRAM_UNREADABLE;

		union elf_header header = {.text = ""};
		bool is_elf = read(fd, &header, sizeof(header) - 1) > 0 &&
			      !memcmp(&header, ELFMAG, SELFMAG);
		enum program_status status =
			is_elf ? identify_elf(fd, &header, program) : PROGRAM_NOT_EXECUTABLE;
		close(fd);
		if (is_elf || strncmp(header.text, "#!", 2) != 0 ||
		    depth == PROGRAM_MAX_INTERPRETERS)
			return status;

		memcpy(program->lines[depth], header.text, sizeof(header.text));
		if (!take_script_line(program, program->lines[depth] + 2))
			return PROGRAM_NOT_EXECUTABLE;
	}
}

static size_t count_strings(char *const *strings)
{
	size_t count = 0;
	while (strings[count])
		count++;
	return count;
}

/* In QEMU's options a comma is written twice. */
static char *put_escaped(char *out, const char *text, size_t most)
{
	for (; *text && most; text++, most--) {
		if (*text == ',')
			*out++ = ',';
		*out++ = *text;
	}
	return out;
}

static char *make_plugin_option(const struct launch_paths *paths, const struct program *program,
				const uint64_t *signal_mask)
{
	enum {
		NAME_LENGTH = 15,
		MASK_SIZE = sizeof(",mask=ffffffffffffffff"),
	};
	const char *slash = strrchr(program->path, '/');
	char *option =
		calloc(2, 2 * (size_t)PATH_MAX + sizeof(paths->channel) + NAME_LENGTH + MASK_SIZE);
	if (!option)
		return NULL;

	char *end = put_escaped(stpcpy(option, "file="), paths->emulators[program->guest].plugin,
				SIZE_MAX);
	end = stpcpy(stpcpy(end, ",channel="), paths->channel);
	/* QEMU 10.0 lacks the function by which a plugin could ask. */
	end = put_escaped(stpcpy(end, ",program="), program->elf, PATH_MAX);
	if (signal_mask)
		end += snprintf(end, MASK_SIZE, ",mask=%" PRIx64, *signal_mask);
	put_escaped(stpcpy(end, ",comm="), slash ? slash + 1 : program->path, NAME_LENGTH);
	return option;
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

bool launch_prepare(struct launch *launch, const struct launch_paths *paths,
		    const struct program *program, char *const *argv, char *const *envp,
		    const uint64_t *signal_mask)
{
	enum {
		OWN_WORDS = 16
	};
	size_t variables = count_strings(envp), arguments = count_strings(argv);

	*launch = (struct launch){
		.argv = calloc(OWN_WORDS + program->word_count + arguments + 2 * variables,
			       sizeof(char *)),
		.envp = calloc(variables + 1, sizeof(char *)),
		.plugin_option = make_plugin_option(paths, program, signal_mask),
	};
	if (!launch->argv || !launch->envp || !launch->plugin_option)
		return false;

	const char **out = (const char **)launch->argv;
	*out++ = paths->emulators[program->guest].qemu;
	*out++ = "-plugin";
	*out++ = launch->plugin_option;
	out = put_environment(out, launch->envp, envp, program->sysroot);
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
	free(launch->plugin_option);
}
