/* Records the tiles that a callback is told of. */
#ifndef HALFK_TESTS_TILE_LOG_H
#define HALFK_TESTS_TILE_LOG_H

#include "problem.h"

struct tile_log {
    const struct tensor *c;
    const struct tensor *visits, *snapshot; /* how often each element was reported, and what it held then */
    void (*during_tile)(void);              /* what else the callback does, or NULL */
};

struct tile_log add_tile_log(struct problem *problem, const struct tensor *c, void (*during_tile)(void));

/* An on_tile callback, whose context is the log. */
void log_tile(void *context, halfk_tile tile);

/* The tiles covered C once, and each was finished when it was reported. */
void expect_finished_tiles(const struct tile_log *log);

#endif
