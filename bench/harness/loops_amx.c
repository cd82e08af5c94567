/* The matrix unit's peak. It runs only once halfk has chosen "amx", and so has Linux's permission. */
#include "loops.h"

#include <immintrin.h>
#include <stdint.h>

enum { STEPS = 1 << 12, TILES = 8, ROWS = 16, ROW_BYTES = 64, DEPTH = ROW_BYTES / 2, PRODUCTS = 4 };

static void multiply(void) {
    struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {.palette = 1};
    for (int tile = 0; tile < TILES; tile++) {
        config.row_bytes[tile] = ROW_BYTES;
        config.rows[tile] = ROWS;
    }
    /* Varied bf16 values near 1: zeros would draw less power, and might run at a higher clock. */
    uint16_t operand[ROWS * DEPTH];
    for (int i = 0; i < ROWS * DEPTH; i++) operand[i] = (uint16_t)(0x3f00 | (i * 40503 & 0x80ff));
    /* GCC's intrinsics do not tell it that they read these. */
    __asm__ volatile("" : : "r"(&config), "r"(operand) : "memory");

    _tile_loadconfig(&config);
    _tile_loadd(4, operand, ROW_BYTES);
    _tile_loadd(5, operand, ROW_BYTES);
    _tile_loadd(6, operand, ROW_BYTES);
    _tile_loadd(7, operand, ROW_BYTES);
    for (int step = 0; step < STEPS; step++) {
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
    _tile_release();
}

const loop_set amx_loops = {.multiply = multiply, .operations = 2.0 * ROWS * ROWS * DEPTH * PRODUCTS * STEPS};
