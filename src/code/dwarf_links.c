#include "code/dwarf_links.h"

#include <dwarf.h>

#include "base/file.h"
#include "base/path.h"
#include "code/locate.h"

static struct hwt_error *check_path(const char *path)
{
	if (!path || !file_is_special(path))
		return NULL;
	return error_new(HWT_ERROR_FORMAT, "%s: not a regular file", path);
}

static const char *string_of(Dwarf_Die *unit, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr(unit, name, &attribute));
}

static struct hwt_error *check_split_unit(Dwarf_Die *unit, unsigned attribute)
{
	const char *name = string_of(unit, attribute);
	if (!name || *name == '/')
		return check_path(name);

	const char *directory = string_of(unit, DW_AT_comp_dir);
	char path[PATH_MAX];
	return directory && path_format(path, "%s/%s", directory, name) ? check_path(path) : NULL;
}

struct hwt_error *dwarf_links_check(Dwarf *dwarf)
{
	struct hwt_error *error = NULL;
	Dwarf_Die unit;
	uint8_t type;
	for (Dwarf_CU *at = NULL;
	     !error && !dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, NULL);) {
		if (type != DW_UT_skeleton)
			continue;
		error = check_split_unit(&unit, DW_AT_dwo_name);
		if (!error)
			error = check_split_unit(&unit, DW_AT_GNU_dwo_name);
	}
	return error;
}
