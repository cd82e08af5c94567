#include "threads.h"

#include "memory.h"

#include <stdatomic.h>

static atomic_bool has_slot;

#if defined(_WIN32)

#include <windows.h>

void halfk_run_once(once_control *once, void (*function)(void)) {
    BOOL is_first = FALSE;
    InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL);
    if (!is_first) return;
    function();
    InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

/* Unlike thread-local storage, the fiber-local kind has a destructor. */
static DWORD slot;

static void *read_slot(void) { return FlsGetValue(slot); }
static bool write_slot(void *block) { return FlsSetValue(slot, block); }
static void WINAPI free_block(void *block) { halfk_free_aligned(block); }

/* This frees every thread's block, so that no thread calls free_block in a DLL that is gone. */
static void delete_slot(void) {
    if (atomic_exchange(&has_slot, false)) FlsFree(slot);
}

static bool is_in_dll(void) {
    HMODULE module = NULL;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       (const char *)&slot, &module);
    return module != GetModuleHandleA(NULL);
}

/* A DLL's atexit functions run as it is unloaded. A program's would run while its threads still work. */
static void create_slot(void) {
    slot = FlsAlloc(free_block);
    has_slot = slot != FLS_OUT_OF_INDEXES;
    if (is_in_dll() && atexit(delete_slot) != 0) delete_slot();
}

#else

void halfk_run_once(once_control *once, void (*function)(void)) { pthread_once(once, function); }

static pthread_key_t slot;

static void *read_slot(void) { return pthread_getspecific(slot); }
static bool write_slot(void *block) { return pthread_setspecific(slot, block) == 0; }

/* The destructor is libc's own, so a thread may outlive a module that this library was linked into. */
static void create_slot(void) { has_slot = pthread_key_create(&slot, free) == 0; }

/* A process has few keys, and may load and unload such a module any number of times. */
__attribute__((destructor)) static void delete_slot(void) {
    if (!atomic_exchange(&has_slot, false)) return;
    halfk_free_aligned(read_slot());
    pthread_key_delete(slot);
}

#endif

void *halfk_take_kept_block(void) {
    static once_control once = NOT_YET_RUN;
    halfk_run_once(&once, create_slot);
    void *block = has_slot ? read_slot() : NULL;
    if (block) write_slot(NULL);
    return block;
}

void halfk_keep_block(void *block) {
    halfk_free_aligned(halfk_take_kept_block());
    if (!has_slot || !write_slot(block)) halfk_free_aligned(block);
}
