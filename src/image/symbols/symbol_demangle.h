/* C++, Rust and OCaml names as perf shows them. */
#pragma once

/* The caller frees the result. NULL if the name is not mangled, or if memory runs out. */
char *symbol_demangle(const char *name);
