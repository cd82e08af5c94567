/* The tables that lead a direct convolution's kernels through a band. They lie in a task's scratch. */
#ifndef HALFK_CONV_DIRECT_TABLES_H
#define HALFK_CONV_DIRECT_TABLES_H

#include "direct_schedule.h"

/* What a task's tables for one kind of band were made for; zeros if they are not yet made. */
struct located {
    size_t lines, columns;
};

/* Makes the tables of steps, window starts and places serve a box. */
void halfk_update_direct_tables(const struct direct_schedule *s, const struct direct_layout *layout,
                                struct window_tables tables, struct box outputs, struct located *located,
                                char *scratch);

/* For the guard, and for crossing, whose vectors keep the lanes of each step's first load. */
void halfk_cover_segments(const struct direct_schedule *s, uint32_t *starts, struct window_load *vectors);

/* Gives each register tile of floats the lines of taps that are inside the image for any of its pixels.
 * Returns whether that leaves any out. */
bool halfk_skip_padded_lines(const struct conv_call *call, struct box outputs, struct range pixels,
                             struct range *steps);

#endif
