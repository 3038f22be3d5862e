#include "base/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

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

static void read_x86_id(FILE *cpuinfo, struct host *host)
{
	static const char *const keys[] = {"vendor_id", "cpu family", "model", "stepping"};
	char values[ARRAY_SIZE(keys)][32];
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		read_field(cpuinfo, keys[i], values[i], sizeof(values[i]));
	if (*values[0])
		snprintf(host->cpu_id, sizeof(host->cpu_id), "%s,%s,%s,%s", values[0], values[1],
			 values[2], values[3]);
}

static void read_arm_id(struct host *host)
{
	FILE *midr = fopen("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "re");
	if (!midr)
		return;
	if (fgets(host->cpu_id, sizeof(host->cpu_id), midr))
		host->cpu_id[strcspn(host->cpu_id, "\n")] = 0;
	fclose(midr);
}

struct host host_describe(void)
{
	struct host host = {
		.cpus_available = (uint32_t)sysconf(_SC_NPROCESSORS_CONF),
		.cpus_online = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
	};
	uname(&host.system);
	FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	if (cpuinfo) {
		read_field(cpuinfo, "model name", host.cpu_description,
			   sizeof(host.cpu_description));
		read_x86_id(cpuinfo, &host);
		fclose(cpuinfo);
	}
	if (!*host.cpu_id)
		read_arm_id(&host);
	return host;
}
