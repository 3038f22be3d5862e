#include "record/emulate/guest.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
	const char *name;
	uint16_t machine;
	enum isa isa;
	const char *sysroot;
} guests[GUESTS] = {
	[GUEST_X86_64] = {"x86_64", EM_X86_64, ISA_X86_64, "/usr/x86_64-linux-gnu"},
	[GUEST_I386] = {"i386", EM_386, ISA_X86_32, "/usr/i686-linux-gnu"},
	[GUEST_AARCH64] = {"aarch64", EM_AARCH64, ISA_A64, "/usr/aarch64-linux-gnu"},
	[GUEST_ARM] = {"arm", EM_ARM, ISA_A32, "/usr/arm-linux-gnueabihf"},
};

const char *guest_name(enum guest guest)
{
	return guests[guest].name;
}

uint16_t guest_machine(enum guest guest)
{
	return guests[guest].machine;
}

enum isa guest_isa(enum guest guest)
{
	return guests[guest].isa;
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

bool guest_repeats_string(const uint8_t *code, size_t size)
{
	uint8_t opcode = size ? code[size - 1] : 0;
	return size <= 4 && opcode >= 0xa4 && opcode <= 0xaf &&
	       (memchr(code, 0xf3, size) || memchr(code, 0xf2, size));
}
