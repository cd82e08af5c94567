/* Loads and unloads the module that it is given, and fails if that uses up pthread keys. */
#include <dlfcn.h>
#include <halfk/halfk.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static bool runs_once(const char *path) {
    void *module = dlopen(path, RTLD_NOW), *symbol = module ? dlsym(module, "multiply") : NULL;
    if (!symbol) {
        fprintf(stderr, "%s\n", dlerror());
        return false;
    }
    halfk_status (*multiply)(void);
    memcpy(&multiply, &symbol, sizeof multiply);
    return multiply() == HALFK_OK && dlclose(module) == 0;
}

static pthread_key_t first_free_key(void) {
    pthread_key_t key = 0;
    if (pthread_key_create(&key, NULL) == 0) pthread_key_delete(key);
    return key;
}

int main(int argc, char **argv) {
    if (argc != 2 || !runs_once(argv[1])) return 1; /* its dependencies may keep keys of their own */
    pthread_key_t before = first_free_key();
    for (int round = 0; round < 3; round++)
        if (!runs_once(argv[1])) return 1;
    if (first_free_key() == before) return 0;
    fputs("each load leaks a pthread key\n", stderr);
    return 1;
}
