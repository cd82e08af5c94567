#define _GNU_SOURCE /* for dladdr */

#include "process.h"

#include <string.h>

static const void *address_of(void (*function)(void)) {
    const void *address;
    memcpy(&address, &function, sizeof address);
    return address;
}

#if defined(_WIN32)

#include <windows.h>

bool halfk_is_forked_child(void) { return false; }

void halfk_keep_loaded(void (*function)(void)) {
    HMODULE module;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       address_of(function), &module);
}

#else

#include <dlfcn.h>
#include <pthread.h>

static bool is_forked_child;

static void note_fork(void) { is_forked_child = true; }

/* At load, since the program itself may start workers and fork before its first call. */
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

bool halfk_is_forked_child(void) { return is_forked_child; }

/* Weak, so that no link needs libdl: a process without it cannot unload anything. */
#pragma weak dladdr
#pragma weak dlopen

void halfk_keep_loaded(void (*function)(void)) {
    Dl_info library;
    if (dladdr && dlopen && dladdr(address_of(function), &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

#endif
