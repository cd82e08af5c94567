/* Run with HALFK_MAX_ISA below amx. The permission is for the whole process, so this needs one of its own. */
#define _DEFAULT_SOURCE

#include <halfk/halfk.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GET_PERMITTED_STATE = 0x1022, TILE_DATA = 18, EXIT_SKIPPED = 77 };

static bool may_use_tiles(void) {
    uint64_t permitted = 0;
    return syscall(SYS_arch_prctl, GET_PERMITTED_STATE, &permitted) == 0 && permitted >> TILE_DATA & 1;
}

int main(void) {
    printf("Capped, the kernel set is %s.\n", halfk_isa());
    if (may_use_tiles()) {
        puts("The library asked for AMX all the same.");
        return 1;
    }
    /* That proves something only where lifting the cap does get the permission. */
    halfk_set_max_isa(NULL);
    return strcmp(halfk_isa(), "amx") == 0 && may_use_tiles() ? 0 : EXIT_SKIPPED;
}
