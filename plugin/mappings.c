/*
 * QEMU maps the guest's files itself, so our own /proc/self/maps tells where code comes from. The
 * recorder hears of a mapping when code in it is first translated.
 */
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
	char path[PATH_MAX];
};

/* The kernel writes a newline in a path as an octal escape. */
static void copy_path(char path[PATH_MAX], const char *text)
{
	static const char newline[] = "\\012";

	for (size_t i = 0; i < PATH_MAX - 1 && *text && *text != '\n'; i++) {
		bool is_newline = !strncmp(text, newline, strlen(newline));
		path[i] = is_newline ? '\n' : *text;
		text += is_newline ? strlen(newline) : 1;
	}
}

/* A line is "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". False if it is elsewhere. */
static bool parse_line(char *line, uint64_t address, struct mapping_message *message)
{
	struct note *note = &message->note;
	uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
	if (address + plugin.guest_base < start || address + plugin.guest_base >= end)
		return false;

	note->mapping.start = MAX(start, plugin.guest_base) - plugin.guest_base;
	note->mapping.end = end - plugin.guest_base;
	note->mapping.offset = strtoull(line + strlen(" rwxp "), &line, 16);
	note->mapping.major = strtoul(line, &line, 16);
	note->mapping.minor = strtoul(line + 1, &line, 16);
	note->mapping.inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	if (*line == '/')
		copy_path(message->path, line);
	return true;
}

static bool read_mapping(uint64_t address, struct mapping_message *message)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[2 * PATH_MAX];
	bool found = false;

	while (maps && !found && fgets(line, sizeof(line), maps))
		found = parse_line(line, address, message);
	if (maps)
		fclose(maps);
	return found;
}

static uint32_t announce(uint64_t address)
{
	struct mapping_message message = {.note = {.kind = NOTE_MAPPING, .ns = changed_ns}};
	struct note *note = &message.note;
	if (!read_mapping(address, &message))
		return 0;

	note->mapping.id = ++plugin.ids->mappings;
	feed_note(note, strlen(message.path) + 1);
	/* Without memory to keep it in, it is announced again the next time. */
	(void)vector_push(&known, (struct known_mapping){note->mapping.start, note->mapping.end,
							 note->mapping.id});
	return note->mapping.id;
}

void mappings_announce_jitdump(uint64_t address)
{
	struct mapping_message message = {0};

	if (read_mapping(address, &message) && is_jitdump_path(message.path))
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
		id = announce(address);
	mappings_unlock();
	return id;
}
