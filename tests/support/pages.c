#include "pages.h"

#if defined(_WIN32)

#include <windows.h>

size_t page_size(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

void *reserve_pages(size_t bytes) { return VirtualAlloc(NULL, bytes, MEM_RESERVE, PAGE_NOACCESS); }
bool open_pages(void *first, size_t bytes) { return VirtualAlloc(first, bytes, MEM_COMMIT, PAGE_READWRITE); }

void release_pages(void *reserved, size_t bytes) {
    (void)bytes;
    VirtualFree(reserved, 0, MEM_RELEASE);
}

#else

#include <sys/mman.h>
#include <unistd.h>

size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void *reserve_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    return pages;
}

bool open_pages(void *first, size_t bytes) { return mprotect(first, bytes, PROT_READ | PROT_WRITE) == 0; }
void release_pages(void *reserved, size_t bytes) { munmap(reserved, bytes); }

#endif
