#include "system.h"

#if defined(_WIN32)
#include <windows.h>

/* Where no such library is loaded, this looks in the program itself. */
AnyFunction tfx_find_in_host(const char *name) {
  return (AnyFunction)GetProcAddress(GetModuleHandleA("libLiteRt.dll"), name);
}

void tfx_stay_loaded(void) {
  HMODULE library;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     (const char *)tfx_stay_loaded, &library);
}

#elif defined(__APPLE__)
#include <dlfcn.h>

AnyFunction tfx_find_in_host(const char *name) { return (AnyFunction)dlsym(RTLD_DEFAULT, name); }

void tfx_stay_loaded(void) {
  Dl_info library;
  if (dladdr((const void *)tfx_stay_loaded, &library))
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

#else
void tfx_stay_loaded(void) { /* the linker's `-z nodelete` sees to it */ }
#endif
