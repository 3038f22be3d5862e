/*
 * QEMU maps the guest's files itself, so our own /proc/self/maps tells where code comes from. The
 * recorder hears of a mapping when code in it is first translated.
 */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/vector.h"
#include "input/jitdump.h"
#include "plugin.h"

struct known_mapping {
	uint64_t start, end;
	uint32_t id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(struct known_mapping) known;
/* Whatever is mapped now has been so since this time. */
static _Atomic uint64_t changed_ns;
/* Where its one page is, or 0. */
static uint64_t vdso;

void mappings_lock(void)
{
	pthread_mutex_lock(&lock);
}

void mappings_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void mappings_will_change(void)
{
	changed_ns = channel_now();
}

void mappings_forget(uint64_t start, uint64_t size)
{
	mappings_lock();
	for (size_t i = known.count; i--;)
		if (known.items[i].start < start + size && start < known.items[i].end)
			known.items[i] = known.items[--known.count];
	mappings_unlock();
}

struct mapping_message {
	struct note note;
	union {
		char path[PATH_MAX];
		uint8_t vdso_page[VDSO_SIZE];
	};
	bool is_read_only;
};

/* The kernel writes a newline in a path as an octal escape. */
static void copy_path(char path[PATH_MAX], const char *text)
{
	static const char newline[] = "\\012";
	size_t i = 0;

	for (; i < PATH_MAX - 1 && *text && *text != '\n'; i++) {
		bool is_newline = !strncmp(text, newline, strlen(newline));
		path[i] = is_newline ? '\n' : *text;
		text += is_newline ? strlen(newline) : 1;
	}
	path[i] = '\0';
}

/* A line is "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". False if it is below the guest.
 */
static bool parse_line(char *line, struct mapping_message *message)
{
	struct note *note = &message->note;
	uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);

	note->mapping.start = MAX(start, plugin.guest_base) - plugin.guest_base;
	note->mapping.end = end - plugin.guest_base;
	message->is_read_only = line[1] == 'r' && line[2] == '-';
	note->mapping.offset = strtoull(line + strlen(" rwxp "), &line, 16);
	note->mapping.major = strtoul(line, &line, 16);
	note->mapping.minor = strtoul(line + 1, &line, 16);
	note->mapping.inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	copy_path(message->path, *line == '/' ? line : "");
	/* These are the kernel's own, and some cannot be read. */
	message->is_read_only &= *line != '[';
	return end > plugin.guest_base;
}

typedef bool mapping_test(const struct mapping_message *message, uint64_t address);

static bool has_address(const struct mapping_message *message, uint64_t address)
{
	return message->note.mapping.start <= address && address < message->note.mapping.end;
}

/* Until the program runs, no other ELF file is in anonymous memory. */
static bool is_vdso(const struct mapping_message *message, uint64_t address)
{
	(void)address;
	return !*message->path && message->is_read_only &&
	       !memcmp(in_host(message->note.mapping.start), ELFMAG, SELFMAG);
}

static bool read_mapping(mapping_test *is_wanted, uint64_t address, struct mapping_message *message)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[2 * PATH_MAX];
	bool found = false;

	while (maps && !found && fgets(line, sizeof(line), maps))
		found = parse_line(line, message) && is_wanted(message, address);
	if (maps)
		fclose(maps);
	return found;
}

static uint32_t announce(struct mapping_message *message, enum note_kind kind, size_t extra)
{
	struct note *note = &message->note;

	note->kind = kind;
	note->ns = changed_ns;
	note->mapping.id = ++plugin.ids->mappings;
	feed_note(note, extra);
	/* Without memory to keep it in, it is announced again the next time. */
	(void)vector_push(&known, (struct known_mapping){note->mapping.start, note->mapping.end,
							 note->mapping.id});
	return note->mapping.id;
}

static uint32_t announce_around(uint64_t address)
{
	struct mapping_message message = {0};
	struct note *note = &message.note;
	if (!read_mapping(has_address, address, &message))
		return 0;

	/* The kernel joins the vDSO with anonymous code beside it. */
	if (vdso && !*message.path && has_address(&message, vdso)) {
		if (address < vdso)
			note->mapping.end = vdso;
		else if (address >= vdso + VDSO_SIZE)
			note->mapping.start = vdso + VDSO_SIZE;
	}
	return announce(&message, NOTE_MAPPING, strlen(message.path) + 1);
}

void mappings_announce_vdso(void)
{
	static bool is_sought;
	if (is_sought)
		return;
	is_sought = true;

	struct mapping_message message = {0};
	if (!read_mapping(is_vdso, 0, &message))
		return;

	vdso = message.note.mapping.start;
	message.note.mapping.end = vdso + VDSO_SIZE;
	memcpy(message.vdso_page, in_host(vdso), VDSO_SIZE);
	announce(&message, NOTE_VDSO, VDSO_SIZE);
}

void mappings_announce_jitdump(uint64_t address)
{
	struct mapping_message message = {0};

	if (read_mapping(has_address, address, &message) && is_jitdump_path(message.path))
		mappings_find(address);
}

uint32_t mappings_find(uint64_t address)
{
	uint32_t id = 0;

	mappings_lock();
	vector_for_each(mapping, &known)
		if (mapping->start <= address && address < mapping->end)
			id = mapping->id;
	if (!id)
		id = announce_around(address);
	mappings_unlock();
	return id;
}
