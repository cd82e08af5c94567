/* Loads, uses and unloads the module that it is given, several times. It fails if that uses up the keys of
 * thread-local storage, and crashes if OpenMP's spinning threads lose their code. */
#define _DEFAULT_SOURCE

#include <halfk/halfk.h>
#include <stdio.h>
#include <string.h>

#if defined(_WIN32)

#include <windows.h>

static void *load(const char *path) { return LoadLibraryA(path); }
static FARPROC find(void *module, const char *name) { return GetProcAddress(module, name); }
static bool unload(void *module) { return FreeLibrary(module); }
static void let_other_threads_run(void) { Sleep(50); }

static size_t first_free_key(void) {
    DWORD key = FlsAlloc(NULL);
    FlsFree(key);
    return key;
}

#else

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static void *load(const char *path) { return dlopen(path, RTLD_NOW); }
static void *find(void *module, const char *name) { return dlsym(module, name); }
static bool unload(void *module) { return dlclose(module) == 0; }
static void let_other_threads_run(void) { usleep(50000); }

static size_t first_free_key(void) {
    pthread_key_t key = 0;
    if (pthread_key_create(&key, NULL) == 0) pthread_key_delete(key);
    return key;
}

#endif

static bool runs_once(const char *path) {
    void *module = load(path);
    if (!module) {
        fprintf(stderr, "cannot load %s\n", path);
        return false;
    }
    __typeof__(find(module, "")) symbol = find(module, "multiply");
    halfk_status (*multiply)(void);
    memcpy(&multiply, &symbol, sizeof multiply);
    bool succeeded = multiply && multiply() == HALFK_OK && unload(module);
    let_other_threads_run();
    return succeeded;
}

int main(int argc, char **argv) {
    if (argc != 2 || !runs_once(argv[1])) return 1; /* its dependencies may keep keys of their own */
    size_t before = first_free_key();
    for (int round = 0; round < 3; round++)
        if (!runs_once(argv[1])) return 1;
    if (first_free_key() == before) return 0;
    fputs("each load leaks a key\n", stderr);
    return 1;
}
