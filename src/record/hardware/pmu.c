#include "record/hardware/pmu.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/nearest.h"

static const char *const word_names[PMU_CONFIG_WORDS] = {"config", "config1", "config2", "config3"};

static bool read_in_folder(const struct pmu *pmu, const char *folder, const char *file,
			   char line[SYSFS_LINE_SIZE])
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), SYSFS_PMUS "/%s/%s/%s", pmu->name, folder, file);
	return length < (int)sizeof(path) && sysfs_read_line(path, line);
}

bool pmu_read_line(const struct pmu *pmu, const char *file, char line[SYSFS_LINE_SIZE])
{
	return read_in_folder(pmu, ".", file, line);
}

static bool parse_number(const char *line, int base, uint64_t *value)
{
	char *end;
	errno = 0;
	uint64_t number = strtoull(line, &end, base);
	if (end == line || errno)
		return false;
	*value = number;
	return true;
}

bool pmu_read_number(const struct pmu *pmu, const char *file, int base, uint64_t *value)
{
	char line[SYSFS_LINE_SIZE];
	return pmu_read_line(pmu, file, line) && parse_number(line, base, value);
}

uint64_t pmu_capability(const struct pmu *pmu, const char *name, uint64_t otherwise)
{
	char line[SYSFS_LINE_SIZE];
	uint64_t value;
	bool known = read_in_folder(pmu, "caps", name, line) && parse_number(line, 16, &value);
	return known ? value : otherwise;
}

bool pmu_find(const char *name, struct pmu *pmu)
{
	uint64_t type = 0;
	*pmu = (struct pmu){.name = name};
	bool found = pmu_read_number(pmu, "type", 10, &type);
	pmu->type = (uint32_t)type;
	return found;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

void pmu_list(const struct pmu *pmu, const char *folder, struct text *names)
{
	char path[PATH_MAX];
	struct dirent **entries = NULL;

	snprintf(path, sizeof(path), "%s/" SYSFS_PMUS "/%s/%s", sysfs_root(), pmu->name, folder);
	int count = scandir(path, &entries, is_visible, alphasort);
	for (int i = 0; i < count; i++) {
		text_printf(names, "%s%s", i ? ", " : "", entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	if (count <= 0)
		text_printf(names, "none");
}

/* PMU_CONFIG_WORDS if it is none of them. */
static unsigned word_named(const char *name)
{
	unsigned word = 0;
	while (word < PMU_CONFIG_WORDS && strcmp(name, word_names[word]) != 0)
		word++;
	return word;
}

/* As in "1,6-10,44". 0 if that is malformed. */
static uint64_t parse_bits(char *ranges)
{
	uint64_t mask = 0;
	while (ranges) {
		char *range = strsep(&ranges, ",");
		const char *dash = strchr(range, '-');
		uint64_t low, high;
		if (!parse_number(range, 10, &low) ||
		    !parse_number(dash ? dash + 1 : range, 10, &high) || low > high || high > 63)
			return 0;
		mask |= (UINT64_MAX >> (63 - high)) & (UINT64_MAX << low);
	}
	return mask;
}

struct pmu_field pmu_field(const struct pmu *pmu, const char *term)
{
	char line[SYSFS_LINE_SIZE], *bits = line;
	if (!read_in_folder(pmu, "format", term, line))
		return (struct pmu_field){0};

	unsigned word = word_named(strsep(&bits, ":"));
	if (word == PMU_CONFIG_WORDS)
		return (struct pmu_field){0};
	return (struct pmu_field){word, parse_bits(bits)};
}

/* Packs the bits of `word` that are under `mask` together. */
static uint64_t gather_bits(uint64_t word, uint64_t mask)
{
	uint64_t value = 0;
	for (uint64_t bit = 1; mask; mask &= mask - 1, bit <<= 1)
		value |= word & mask & -mask ? bit : 0;
	return value;
}

static uint64_t scatter_bits(uint64_t value, uint64_t mask)
{
	uint64_t word = 0;
	for (; mask; mask &= mask - 1, value >>= 1)
		word |= value & 1 ? mask & -mask : 0;
	return word;
}

uint64_t pmu_get(const struct pmu *pmu, const char *term)
{
	struct pmu_field field = pmu_field(pmu, term);
	return gather_bits(pmu->config[field.word], field.mask);
}

bool pmu_is_chosen(const struct pmu *pmu, const char *term)
{
	struct pmu_field field = pmu_field(pmu, term);
	return pmu->chosen[field.word] & field.mask;
}

void pmu_set(struct pmu *pmu, const char *term, uint64_t value)
{
	struct pmu_field field = pmu_field(pmu, term);
	pmu->config[field.word] &= ~field.mask;
	pmu->config[field.word] |= scatter_bits(value, field.mask);
}

static struct hwt_error *unknown_term(const struct pmu *pmu, const char *term)
{
	struct text names = {0};
	pmu_list(pmu, "format", &names);
	struct hwt_error *error =
		names.failed ? error_no_memory()
			     : suggest_among(names.data, term,
					     error_new(HWT_ERROR_USAGE,
						       "%s has no term '%s' (its terms: %s)",
						       pmu->name, term, names.data));
	text_free(&names);
	return error;
}

static struct hwt_error *choose_term(struct pmu *pmu, const struct event_term *term)
{
	struct pmu_field field = pmu_field(pmu, term->name);
	uint64_t most = gather_bits(UINT64_MAX, field.mask);

	if (!field.mask)
		return unknown_term(pmu, term->name);
	if (term->value > most)
		return error_new(HWT_ERROR_USAGE,
				 "%s=%" PRIu64 " is too large: the most it can be is %" PRIu64,
				 term->name, term->value, most);
	pmu_set(pmu, term->name, term->value);
	pmu->chosen[field.word] |= field.mask;
	return NULL;
}

bool is_general_term(const char *name)
{
	for (const char *term = GENERAL_TERMS; *term; term += *term == ' ') {
		size_t length = strcspn(term, " ");
		if (strlen(name) == length && !strncmp(term, name, length))
			return true;
		term += length;
	}
	return false;
}

/* As in perf, whole words come first wherever they stand, and the other terms change them. */
struct hwt_error *pmu_choose_terms(struct pmu *pmu, const struct event_spec *spec)
{
	for (unsigned word = 0; word < PMU_CONFIG_WORDS; word++) {
		const struct event_term *term = event_spec_term(spec, word_names[word]);
		if (term) {
			pmu->config[word] = term->value;
			pmu->chosen[word] = UINT64_MAX;
		}
	}
	vector_for_each(term, &spec->terms) {
		bool is_of_pmu =
			word_named(term->name) == PMU_CONFIG_WORDS && !is_general_term(term->name);
		struct hwt_error *error = is_of_pmu ? choose_term(pmu, term) : NULL;
		if (error)
			return error;
	}
	return NULL;
}
