#include "protocol/pt/errata.h"

static const struct {
	uint8_t family;
	/* The first 0 ends them. */
	uint8_t models[14];
	unsigned errata;
} cpus[] = {
	/* Broadwell. */
	{6, {0x3d, 0x47, 0x4f, 0x56}, PT_BDM64},
	/* Skylake to Comet Lake. */
	{6, {0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6}, PT_SKD007 | PT_SKD022 | PT_SKL168},
	/* Xeons, from Skylake on. */
	{6, {0x55}, PT_SKD007 | PT_SKD022 | PT_SKZ84},
	{6, {0x6a, 0x6c, 0x8f, 0xad, 0xae, 0xcf}, PT_SKD022 | PT_SKZ84},
	{19, {0x01}, PT_SKD022 | PT_SKZ84},
	/* Cannon Lake to Rocket Lake. */
	{6, {0x66, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7, 0xa8}, PT_SKD022},
	/* Alder Lake and the hybrids after it. */
	{6,
	 {0x97, 0x9a, 0xaa, 0xac, 0xb5, 0xb7, 0xba, 0xbd, 0xbf, 0xc5, 0xc6, 0xcc, 0xd5},
	 PT_SKD022},
	{18, {0x01, 0x03}, PT_SKD022},
	/* Goldmont. */
	{6, {0x5c}, PT_APL12 | PT_LATE_FUP},
	{6, {0x5f}, PT_APL12},
};

unsigned pt_errata_of(const struct pt_config *config)
{
	for (size_t i = 0; i < ARRAY_SIZE(cpus); i++)
		for (const uint8_t *model = cpus[i].models; *model; model++)
			if (cpus[i].family == config->family && *model == config->model)
				return cpus[i].errata;
	return 0;
}
