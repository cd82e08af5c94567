#include "rows.h"

#include "runtime/scheduler.h"

enum {
    TILES_FOR_EACH_TASK = 4,
    COLUMN_STEP = 14, /* whole register tiles */
    CHANNEL_STEP = CACHE_LINE / sizeof(halfk_f16)
};

struct rows_job {
    const struct window_call *call;
    struct window_layer layer;
    size_t row_parts, column_parts, channel_parts; /* the rows run through the whole batch */
};

/* Points the piece at its row of the output, which is row y of its image. */
static void aim_at_row(struct window_row *piece, const struct window_call *call, size_t image, size_t y) {
    const struct geometry *g = &call->geometry;
    ptrdiff_t start = window_start(&g->down, y);
    struct range taps = taps_inside(&g->down, start);
    piece->first_pixel = (image * g->output.height + y) * g->output.width;
    piece->counted_rows = taps_counted(&g->down, start, call->count_include_pad);
    piece->tap_rows = g->input.width > 0 ? taps.count : 0;
    if (piece->tap_rows == 0) return;
    size_t input_row = image * g->input.height + (size_t)(start + (ptrdiff_t)taps.first * g->down.dilation);
    piece->input = call->input + input_row * g->input.width * call->input_ld;
    if (call->filter)
        piece->filter =
            call->filter + taps.first * (size_t)g->across.taps * g->input.channels * call->multiplier;
}

static void run_tiles(const void *rows_job, struct claims *claims, void *scratch) {
    const struct rows_job *job = rows_job;
    const halfk_shape output = job->call->geometry.output;
    (void)scratch;
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t within_rows = tile / job->row_parts;
        struct range rows = even_part(output.batch * output.height, 1, job->row_parts, tile % job->row_parts);
        struct window_row piece = {
            .columns =
                even_part(output.width, COLUMN_STEP, job->column_parts, within_rows % job->column_parts),
            .channels = even_part(output.channels * job->call->multiplier, CHANNEL_STEP, job->channel_parts,
                                  within_rows / job->column_parts)};
        size_t image = rows.first / output.height, y = rows.first % output.height;
        for (size_t row = 0; row < rows.count; row++) {
            aim_at_row(&piece, job->call, image, y);
            job->call->kernel(&job->layer, &piece);
            if (++y == output.height) y = 0, image++;
        }
    }
}

/* An image of one column lies in memory as one of one row does, and the kernels work along rows. */
static void turn_column_into_row(struct geometry *g) {
    if (g->input.width != 1 || g->output.width != 1 || g->across.taps != 1 || g->across.pad_before > 0)
        return;
    *g = (struct geometry){.input = {g->input.batch, 1, g->input.height, g->input.channels},
                           .output = {g->output.batch, 1, g->output.height, g->output.channels},
                           .down = g->across,
                           .across = g->down};
}

halfk_status halfk_run_window_rows(const char *call, struct window_call *window,
                                   const halfk_threadpool *threads) {
    turn_column_into_row(&window->geometry);
    const struct geometry *g = &window->geometry;
    size_t rows = g->output.batch * g->output.height, channels = g->input.channels * window->multiplier;
    const double cycles_for_a_tap = 1.0 / 16;
    double taps = (double)g->down.taps * (double)g->across.taps + 2; /* an output costs about two */
    size_t tasks =
        halfk_tasks_for(threads, (double)(rows * g->output.width * channels) * taps * cycles_for_a_tap);

    /* Rows are cut first. Columns and channels make up for a short image, such as global pooling's. */
    struct rows_job job = {window,
                           {g->across, g->input.channels, window->multiplier, window->input_ld,
                            (size_t)g->down.dilation * g->input.width * window->input_ld,
                            window->count_include_pad, window->output},
                           .row_parts = tasks > 1 ? smaller(rows, tasks * TILES_FOR_EACH_TASK) : 1};
    size_t more = rows >= tasks * TILES_FOR_EACH_TASK || rows % tasks == 0 ? 1 : tasks;
    job.column_parts = smaller(more, divide_up(g->output.width, COLUMN_STEP));
    job.channel_parts = smaller(divide_up(more, job.column_parts), divide_up(channels, CHANNEL_STEP));
    size_t tiles = job.row_parts * job.column_parts * job.channel_parts;
    return halfk_run_job(
        call, &(struct job){.tiles = tiles, .tasks = tasks, .run = run_tiles, .context = &job}, threads);
}
