#include "arch/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arch/arch.h"

/* From a line "KEY : VALUE" about the first CPU. Empty if there is none. */
static void read_field(FILE *cpuinfo, const char *key, char *value, size_t size)
{
	char line[256];
	size_t length = strlen(key);
	*value = 0;
	rewind(cpuinfo);
	while (fgets(line, sizeof(line), cpuinfo) && *line != '\n') {
		if (strncmp(line, key, length) != 0)
			continue;
		const char *rest = line + length + strspn(line + length, " \t");
		if (*rest == ':' && rest[1] == ' ') {
			snprintf(value, size, "%.*s", (int)strcspn(rest + 2, "\n"), rest + 2);
			return;
		}
	}
}

static void read_cpu_id(FILE *cpuinfo, const struct arch *arch, struct host *host)
{
	char values[ARRAY_SIZE(arch->cpu_id_fields)][32] = {0};

	for (size_t i = 0; cpuinfo && i < ARRAY_SIZE(values) && arch->cpu_id_fields[i]; i++)
		read_field(cpuinfo, arch->cpu_id_fields[i], values[i], sizeof(values[i]));
	if (*values[0])
		snprintf(host->cpu_id, sizeof(host->cpu_id), "%s,%s,%s,%s", values[0], values[1],
			 values[2], values[3]);

	FILE *file = arch->cpu_id_file ? fopen(arch->cpu_id_file, "re") : NULL;
	if (!file)
		return;
	if (fgets(host->cpu_id, sizeof(host->cpu_id), file))
		host->cpu_id[strcspn(host->cpu_id, "\n")] = 0;
	fclose(file);
}

struct host host_describe(void)
{
	struct host host = {
		.cpus_available = (uint32_t)sysconf(_SC_NPROCESSORS_CONF),
		.cpus_online = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
	};
	uname(&host.system);
	FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	if (cpuinfo)
		read_field(cpuinfo, "model name", host.cpu_description,
			   sizeof(host.cpu_description));
	/* uname has many names for one architecture, so each one's way is tried. */
	for (size_t i = 0; i < ISA_COUNT && !*host.cpu_id; i++)
		read_cpu_id(cpuinfo, arch_table[i], &host);
	if (cpuinfo)
		fclose(cpuinfo);
	return host;
}
