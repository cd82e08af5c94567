/* Computes one tile of an implicit GEMM. To bound the band, it takes its sums in passes, each with a slice of
 * the channels and a box of the taps. */
#ifndef HALFK_CONV_IMPLICIT_TILE_H
#define HALFK_CONV_IMPLICIT_TILE_H

#include "implicit_filter.h"
#include "implicit_schedule.h"

/* A box of output pixels, by some columns of one group. */
struct implicit_tile {
    struct box outputs;
    size_t group;
    struct range columns;
    /* If the tasks pack together, its bands, one for each slice, and a flag for each column part, which says
     * whether that part of them has spikes. Otherwise NULL. */
    char *shared_bands;
    bool *have_spikes;
};

/* Packs the part of the shared bands that goes with a part of the columns. The window must be one box of
 * taps. */
void halfk_pack_shared_bands(const struct implicit_schedule *s, struct implicit_tile tile, size_t part,
                             char *scratch);

void halfk_run_implicit_tile(const struct implicit_schedule *s, struct implicit_tile tile, char *scratch);

#endif
