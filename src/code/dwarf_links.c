#include "code/dwarf_links.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <sys/stat.h>

#include "code/locate.h"

static bool is_special(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static const char *string_of(Dwarf_Die *unit, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr(unit, name, &attribute));
}

static bool split_file_is_special(Dwarf_Die *unit)
{
	const char *name = string_of(unit, DW_AT_dwo_name);
	if (!name && !(name = string_of(unit, DW_AT_GNU_dwo_name)))
		return false;
	if (*name == '/')
		return is_special(name);

	const char *directory = string_of(unit, DW_AT_comp_dir);
	char path[PATH_MAX];
	return directory && path_format(path, "%s/%s", directory, name) && is_special(path);
}

bool dwarf_links_are_safe(Dwarf *dwarf)
{
	const char *shared;
	const void *id;
	if (dwelf_dwarf_gnu_debugaltlink(dwarf, &shared, &id) > 0 && is_special(shared))
		return false;

	Dwarf_Die unit;
	uint8_t type;
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, NULL);)
		if (type == DW_UT_skeleton && split_file_is_special(&unit))
			return false;
	return true;
}
