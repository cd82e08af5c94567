#include "base/system.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#ifdef _WIN32
#include <windows.h>

void *map_pages(size_t bytes) { return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void unmap_pages(void *pages, size_t bytes) {
    (void)bytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}

void ask_for_huge_pages(void *start, size_t bytes) { (void)start, (void)bytes; }

FILE *open_regular_file(const char *path) {
    int length = MultiByteToWideChar(CP_UTF8, 0, path, -1, NULL, 0);
    wchar_t *wide = malloc((size_t)length * sizeof *wide);
    struct _stat64 status;
    FILE *file = NULL;
    if (wide && MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length) && _wstat64(wide, &status) == 0 &&
        S_ISREG(status.st_mode))
        file = _wfopen(wide, L"rbN");
    free(wide);
    return file;
}

size_t usable_cpus(void) { return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }

#else
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

void *map_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void unmap_pages(void *pages, size_t bytes) { munmap(pages, bytes); }

void ask_for_huge_pages(void *start, size_t bytes) {
    (void)start, (void)bytes;
#ifdef MADV_HUGEPAGE
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

FILE *open_regular_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
}

size_t usable_cpus(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (size_t)CPU_COUNT(&allowed);
#endif
    return (size_t)sysconf(_SC_NPROCESSORS_ONLN);
}
#endif
