#include "tile_log.h"

#include <string.h>

struct tile_log add_tile_log(struct problem *problem, const struct tensor *c, void (*during_tile)(void)) {
    struct tile_log log = {.c = c, .during_tile = during_tile};
    log.visits = add_input_output(problem, matrix_of("tile visits", HALFK_F16, c->rows, c->columns), ZEROS);
    log.snapshot = add_output(problem, matrix_of("tile snapshot", c->type, c->rows, c->columns));
    return log;
}

void log_tile(void *context, halfk_tile tile) {
    const struct tile_log *log = context;
    const struct tensor *c = log->c;
    expect(tile.rows > 0 && tile.columns > 0 && tile.row + tile.rows <= c->rows &&
               tile.column + tile.columns <= c->columns,
           "a tile of %zu x %zu at (%zu, %zu)", tile.rows, tile.columns, tile.row, tile.column);
    size_t offset = tile.column * c->element_size;
    for (size_t row = tile.row; row < tile.row + tile.rows; row++) {
        uint16_t *visits = tensor_row(log->visits, row);
        for (size_t i = 0; i < tile.columns; i++) visits[tile.column + i]++;
        memcpy((char *)tensor_row(log->snapshot, row) + offset, (char *)tensor_row(c, row) + offset,
               tile.columns * c->element_size);
    }
    if (log->during_tile) log->during_tile();
}

void expect_finished_tiles(const struct tile_log *log) {
    const struct tensor *c = log->c;
    for (size_t row = 0; c->data && row < c->rows; row++) {
        const uint16_t *visits = tensor_row(log->visits, row);
        for (size_t column = 0; column < c->columns; column++)
            expect(visits[column] == 1, "element (%zu, %zu) was in %d tiles", row, column, visits[column]);
        expect(memcmp(tensor_row(log->snapshot, row), tensor_row(c, row), tensor_row_bytes(c)) == 0,
               "row %zu changed after its tile was reported", row);
    }
}
