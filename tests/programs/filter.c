/*
 * A dlfilter that prints all that it can learn, and drops what its arguments say. It knows the
 * layouts by offset alone, so it shares no declaration with either host. With FIRST_VERSION it
 * knows only the shorter layout of a resolved address.
 */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef FIRST_VERSION
#define PLACE_SIZE 80
#else
#define PLACE_SIZE 88
#endif

struct {
	const char *(*resolve_ip)(void *);
	const char *(*resolve_addr)(void *);
	char **(*args)(void *, int *);
	int (*resolve_address)(void *, uint64_t, void *);
	const uint8_t *(*insn)(void *, uint32_t *);
	const char *(*srcline)(void *, uint32_t *);
	struct perf_event_attr *(*attr)(void *);
	int (*object_code)(void *, uint64_t, void *, uint32_t);
	void (*al_cleanup)(void *, void *);
	void *reserved[119];
} perf_dlfilter_fns;

int start(void **data, void *context);
int stop(void *data, void *context);
int filter_event_early(void *data, const char *sample, void *context);
int filter_event(void *data, const char *sample, void *context);
const char *filter_description(const char **at_length);

static unsigned long early, late;

static unsigned long number(const char *base, size_t offset, size_t size)
{
	unsigned long value = 0;
	memcpy(&value, base + offset, size);
	return value;
}

static const char *pointer(const char *base, size_t offset)
{
	const char *value;
	memcpy(&value, base + offset, sizeof(value));
	return value;
}

static const char *string(const char *base, size_t offset)
{
	return pointer(base, offset) ? pointer(base, offset) : "-";
}

static void print_bytes(const char *label, const void *bytes, long size)
{
	printf(" %s=", label);
	for (long i = 0; i < size; i++)
		printf("%02x", ((const uint8_t *)bytes)[i]);
}

static int has_argument(void *context, const char *word)
{
	int count;
	char **words = perf_dlfilter_fns.args(context, &count);
	while (count--)
		if (!strcmp(words[count], word))
			return 1;
	return 0;
}

static void print_place(const char *label, const char *place)
{
	if (!place)
		return;
	printf(" %s=%s+%lx", label, string(place, 8), number(place, 4, 4));
	printf(" at=%lx in=%lx-%lx %s", number(place, 16, 8), number(place, 24, 8),
	       number(place, 32, 8), string(place, 40));
	print_bytes("kind", place + 48, 3);
	print_bytes("id", pointer(place, 56), (long)number(place, 52, 4));
	printf(" size=%lu comm=%s", number(place, 0, 4), string(place, 72));
}

static void print_sample(const char *sample)
{
	printf("%s size=%lu ip=%lx thread=%lx time=%lu addr=%lx period=%lu", string(sample, 192),
	       number(sample, 0, 4), number(sample, 8, 8), number(sample, 16, 8),
	       number(sample, 24, 8), number(sample, 32, 8), number(sample, 56, 8));
	printf(" id=%lu stream=%lu", number(sample, 40, 8), number(sample, 48, 8));
	printf(" cpu=%lx flags=%lx mode=%lx", number(sample, 96, 4), number(sample, 100, 4),
	       number(sample, 144, 4));
	print_bytes("raw", pointer(sample, 152), (long)number(sample, 148, 4));
	print_bytes("branches", pointer(sample, 168), 24 * (long)number(sample, 160, 8));
	print_bytes("calls", pointer(sample, 184), 8 * (long)number(sample, 176, 8));
}

static void print_lookups(uint64_t address, void *context)
{
	_Alignas(8) char place[96];
	memset(place, 0x55, sizeof(place));
	memcpy(place, &(uint32_t){PLACE_SIZE}, 4);
	if (!perf_dlfilter_fns.resolve_address(context, address, place)) {
		print_place("any", place);
		perf_dlfilter_fns.al_cleanup(context, place);
	}
	print_bytes("beyond", place + PLACE_SIZE, 8);

	uint8_t code[8];
	print_bytes("code", code, perf_dlfilter_fns.object_code(context, address, code, 8));
	uint32_t size;
	const uint8_t *instruction = perf_dlfilter_fns.insn(context, &size);
	print_bytes("insn", instruction, size);

	const struct perf_event_attr *attr = perf_dlfilter_fns.attr(context);
	printf(" attr=%x/%lx", attr->type, (unsigned long)attr->config);
}

int start(void **data, void *context)
{
	*data = &early;
	printf("start %d\n", perf_dlfilter_fns.resolve_ip(context) == NULL);
	return has_argument(context, "refuse") ? -1 : 0;
}

int filter_event_early(void *data, const char *sample, void *context)
{
	(void)sample;
	++*(unsigned long *)data;
	return has_argument(context, "early-odd") && early % 2;
}

int filter_event(void *data, const char *sample, void *context)
{
	(void)data;
	late++;
	if (has_argument(context, "tell")) {
		print_sample(sample);
		print_place("from", perf_dlfilter_fns.resolve_ip(context));
		print_place("to", perf_dlfilter_fns.resolve_addr(context));
		print_lookups(number(sample, 8, 8), context);
		putchar('\n');
	}
	uint32_t line = 0;
	const char *file =
		has_argument(context, "lines") ? perf_dlfilter_fns.srcline(context, &line) : NULL;
	if (file)
		printf("line %s:%u\n", strrchr(file, '/') ? strrchr(file, '/') + 1 : file, line);
	if (has_argument(context, "fail") && late == 3)
		return -7;
	return has_argument(context, "late-odd") && late % 2;
}

int stop(void *data, void *context)
{
	printf("stop %d early=%lu late=%lu\n", has_argument(context, "tell"),
	       *(unsigned long *)data, late);
	return 0;
}

const char *filter_description(const char **at_length)
{
	*at_length = "At length.";
	return "Tells all";
}
