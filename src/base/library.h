/*
 * For libraries that are loaded only when they are needed. After dlopen(), call library_function()
 * for each function, with the address of a pointer of the right type.
 */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* C has no conversion from the pointer that dlsym() returns to one to a function. */
static inline bool library_function(void *library, const char *name, void *function)
{
	void *address = dlsym(library, name);
	memcpy(function, &address, sizeof(address));
	return address;
}
