#include "protocol/coresight/config.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

struct etm_sources *etm_attach_sources(struct recording *recording, size_t room)
{
	struct etm_sources *sources =
		arena_alloc(&recording->arena, sizeof(*sources) + room * sizeof(struct etm_source));

	if (sources)
		*sources = (struct etm_sources){(struct etm_source *)(sources + 1), 0};
	recording->has_coarse_time = true;
	return recording->config = sources;
}

bool etm_attach_queue_config(struct recording *recording, struct trace_queue *queue,
			     struct etm_queue_config config)
{
	queue->config = arena_alloc(&recording->arena, sizeof(config));
	return queue->config && memcpy(queue->config, &config, sizeof(config));
}

const char *etm_protocol_name(enum etm_protocol protocol)
{
	static const char *const names[] = {
		[ETM_V3] = "ETMv3", [ETM_PTM] = "PTM", [ETM_V4] = "ETMv4", [ETM_ETE] = "ETE"};
	return names[protocol];
}

const char *etm_framing_name(enum etm_framing framing)
{
	static const char *const names[] = {
		[FRAMING_NONE] = "no frames",
		[FRAMING_MEMORY] = "frames",
		[FRAMING_PORT] = "TPIU frames",
		[FRAMING_DSTREAM] = "DSTREAM blocks",
	};
	return names[framing];
}

const struct etm_register etm_registers[ETM_REGISTER_COUNT] = {
	{"TRCCONFIGR", true, true, offsetof(struct etm_source, config)},
	{"TRCIDR0", true, true, offsetof(struct etm_source, idr0)},
	{"TRCIDR1", true, false, offsetof(struct etm_source, idr1)},
	{"TRCIDR2", true, true, offsetof(struct etm_source, idr2)},
	{"TRCIDR8", true, false, offsetof(struct etm_source, idr8)},
	{"TRCDEVARCH", true, false, offsetof(struct etm_source, devarch)},
	{"ETMCR", false, true, offsetof(struct etm_source, config)},
	{"ETMIDR", false, true, offsetof(struct etm_source, idr0)},
	{"ETMCCER", false, true, offsetof(struct etm_source, ccer)},
};

static bool skip(const char **text, const char *prefix)
{
	if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
		return false;
	*text += strlen(prefix);
	return true;
}

bool etm_parse_protocol(const char *name, enum etm_protocol *protocol)
{
	if (skip(&name, "etm3") || skip(&name, "etmv3"))
		*protocol = ETM_V3;
	else if (skip(&name, "etm4") || skip(&name, "etmv4"))
		*protocol = ETM_V4;
	else if (skip(&name, "ete"))
		*protocol = ETM_ETE;
	else if (skip(&name, "ptm") || skip(&name, "pft"))
		*protocol = ETM_PTM;
	else
		return false;
	/* All that can follow is the rest of a version. */
	return !name[strspn(name, "0123456789.")];
}

static bool parse_profile(char letter, enum arm_profile *profile)
{
	switch (tolower((unsigned char)letter)) {
	case 'a':
		*profile = ARM_PROFILE_A;
		return true;
	case 'r':
		*profile = ARM_PROFILE_R;
		return true;
	case 'm':
		*profile = ARM_PROFILE_M;
		return true;
	default:
		return false;
	}
}

/* What follows "Cortex-". The models of Armv7 have the lowest numbers in each profile. */
static bool parse_cortex(const char *model, struct etm_source *source)
{
	enum {
		LAST_V7_MODEL = 17
	};

	if (!skip(&model, "x") && !parse_profile(*model++, &source->profile))
		return false;
	if (!isdigit((unsigned char)*model))
		return false;

	bool is_x = tolower((unsigned char)model[-1]) == 'x';
	bool is_v7 = !is_x && strtoul(model, NULL, 10) <= LAST_V7_MODEL;
	source->architecture = is_v7 ? 7 : MAX(source->architecture, 8);
	return true;
}

/* What follows "ARMv", as in "7E-M" and "8.1-M". */
static bool parse_architecture(const char *version, struct etm_source *source)
{
	const char *dash = strchr(version, '-');

	if (*version < '7' || *version > '9' || !dash || !parse_profile(dash[1], &source->profile))
		return false;
	source->architecture = (uint8_t)(*version - '0');
	return true;
}

bool etm_parse_core(const char *name, struct etm_source *source)
{
	static const uint8_t usual[] = {[ETM_V3] = 7, [ETM_PTM] = 7, [ETM_V4] = 8, [ETM_ETE] = 9};

	source->profile = ARM_PROFILE_A;
	source->architecture = usual[source->protocol];
	if (skip(&name, "cortex-") || skip(&name, "cortex_") || skip(&name, "cortex "))
		return parse_cortex(name, source);
	if (skip(&name, "armv"))
		return parse_architecture(name, source);
	if (skip(&name, "arm-aa64"))
		return !*name || (*name == '-' && parse_profile(name[1], &source->profile));
	return skip(&name, "neoverse") ||
	       (strlen(name) == 1 && parse_profile(*name, &source->profile));
}

/*
 * The ID registers are those of a Cortex-A7, R5 or M4 for ETMv3, an A15 for PTM, and an A53 or M55
 * for ETMv4. The return stack is on where there is one, as a trace without it decodes as well.
 */
void etm_assume_registers(struct etm_source *source)
{
	static const struct etm_source v3[] = {
		[ARM_PROFILE_A] = {.idr0 = 0x410cf250, .ccer = 0x344008f2},
		[ARM_PROFILE_R] = {.idr0 = 0x4104f230, .ccer = 0x000009ba},
		[ARM_PROFILE_M] = {.idr0 = 0x4114f250, .ccer = 0x18541800},
	};
	static const struct etm_source ptm = {
		.config = 0x20000000, .idr0 = 0x411cf312, .ccer = 0x34c01ac2};
	static const struct etm_source v4 = {
		.config = 0x1001, .idr0 = 0x28000ea1, .idr1 = 0x4100f403, .idr2 = 0x488};
	static const struct etm_source v4_m = {
		.config = 0x1001, .idr0 = 0x280006e1, .idr1 = 0x4100f454, .idr2 = 0x4};
	static const struct etm_source ete = {.config = 0x1001,
					      .idr0 = 0x2801cea1,
					      .idr1 = 0x4100fff0,
					      .idr2 = 0xc0001088,
					      .devarch = 0x47735a13};
	const struct etm_source *by_protocol[] = {
		[ETM_V3] = &v3[source->profile],
		[ETM_PTM] = &ptm,
		[ETM_V4] = source->profile == ARM_PROFILE_M ? &v4_m : &v4,
		[ETM_ETE] = &ete,
	};
	const struct etm_source *usual = by_protocol[source->protocol];

	source->config = usual->config;
	source->idr0 = usual->idr0;
	source->idr1 = usual->idr1;
	source->idr2 = usual->idr2;
	source->idr8 = usual->idr8;
	source->devarch = usual->devarch;
	source->ccer = usual->ccer;
}
