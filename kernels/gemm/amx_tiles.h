/* AMX's instructions. GCC 12's intrinsics do not say that they touch memory, so stores before them get
 * dropped. */
#ifndef HALFK_AMX_TILES_H
#define HALFK_AMX_TILES_H

#include "common.h"

/* All eight tiles are 16 rows of 64 bytes. */
enum { TILE_ROWS = 16, TILE_ROW_BYTES = 64, TILE_BYTES = TILE_ROWS * TILE_ROW_BYTES };

/* A tile's number is part of the instruction, so these take literals. */
#define LOAD_TILE(tile, source, stride)                                                                      \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile ::"r"(source), "r"((size_t)(stride)) : "memory")
/* For a tile that should not push others out of L1. */
#define STREAM_TILE(tile, source, stride)                                                                    \
    __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #tile ::"r"(source), "r"((size_t)(stride)) : "memory")
#define STORE_TILE(tile, destination, stride)                                                                \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" ::"r"(destination), "r"(stride) : "memory")

INLINE void configure_tiles(void) {
    static const struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } configuration = {.palette = 1,
                       .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                       .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(configuration));
}

INLINE void zero_first_four_tiles(void) {
    __asm__ volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
}

INLINE void release_tiles(void) { __asm__ volatile("tilerelease"); }

#endif
