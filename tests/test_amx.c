/* The matrix unit's state belongs to the thread, and other code may change it at any time. */
#include "problems/gemm.h"
#include "suite.h"

#include <string.h>

#if defined(__x86_64__)

struct tile_configuration {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

static void configure_other_tiles(void) {
    static const struct tile_configuration small_tiles = {.palette = 1, .row_bytes = {4, 8}, .rows = {1, 2}};
    __asm__ volatile("ldtilecfg %0" : : "m"(small_tiles));
}

static void release_tiles(void) { __asm__ volatile("tilerelease"); }

static bool tiles_are_released(void) {
    struct tile_configuration current;
    __asm__ volatile("sttilecfg %0" : "=m"(current));
    return current.palette == 0;
}

static struct problem *amx_product(void (*during_tile)(void)) {
    if (strcmp(tested_isa, "amx") != 0) skip_test("only amx has tile state");
    return gemm_problem((struct gemm_case){.m = 600,
                                           .n = 130,
                                           .k = 64,
                                           .reports_tiles = during_tile,
                                           .during_tile = during_tile,
                                           .setting = EXACT_SETTING});
}

TEST(tiles_configured_by_other_code_do_no_harm) {
    struct problem *problem = amx_product(NULL);
    expect_ok(problem_run(problem, ALONE));
    configure_other_tiles();
    check(problem);
}

TEST(a_callback_may_reconfigure_or_release_the_tiles) {
    check(amx_product(configure_other_tiles));
    check_on(amx_product(release_tiles), POOL(PTHREAD_POOL, 2));
    release_tiles();
}

TEST(a_call_releases_the_tiles) {
    struct problem *problem = amx_product(NULL);
    release_tiles();
    check(problem);
    expect(tiles_are_released(), "the tiles are still configured");
}

#endif
