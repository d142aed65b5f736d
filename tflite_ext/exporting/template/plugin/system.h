/* All that differs between the loaders of Linux, Windows and macOS. */
#pragma once

typedef void (*AnyFunction)(void);

/* IN_THE_HOST(name) is a function of LiteRT's, or NULL, so that the library also loads in a host
 * without it. Declare the function OPTIONAL_FUNCTION. */
#ifdef __ELF__
#define OPTIONAL_FUNCTION __attribute__((weak, visibility("default")))
#define IN_THE_HOST(name) (&name)
#else
#define OPTIONAL_FUNCTION
#define IN_THE_HOST(name) ((__typeof__(&name))tfx_find_in_host(#name))
AnyFunction tfx_find_in_host(const char *name);
#endif

/* Worker threads outlive every interpreter, so the library must never be unloaded. */
void tfx_stay_loaded(void);
