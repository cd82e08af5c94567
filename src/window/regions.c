#include "regions.h"

#include "runtime/scheduler.h"

enum {
    REGIONS_FOR_EACH_TASK = 4,
    FEWEST_ROWS = 4 /* shorter regions would convert most inputs several times */
};

struct cut {
    const struct window_job *job;
    size_t row_step;
    size_t row_parts, column_parts, channel_parts; /* the rows run through the whole batch */
};

/* The last part takes the ragged end, so that none is narrower than a vector. */
static struct range channel_part(size_t channels, size_t parts, size_t index) {
    if (parts == 1) return (struct range){0, channels};
    struct range part = even_part(channels - channels % REGION_CHANNELS, REGION_CHANNELS, parts, index);
    if (index + 1 == parts) part.count = channels - part.first;
    return part;
}

static void run_claimed(const void *context, struct claims *claims, void *scratch) {
    const struct cut *cut = context;
    const struct window_job *job = cut->job;
    const halfk_shape output = job->output;
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t within_rows = tile / cut->row_parts;
        struct range rows =
            even_part(output.batch * output.height, cut->row_step, cut->row_parts, tile % cut->row_parts);
        struct region region = {
            .image = rows.first / output.height,
            .rows.first = rows.first % output.height,
            .columns =
                even_part(output.width, job->column_step, cut->column_parts, within_rows % cut->column_parts),
            .channels = channel_part(output.channels, cut->channel_parts, within_rows / cut->column_parts)};
        for (size_t left = rows.count; left > 0; left -= region.rows.count) {
            region.rows.count = smaller(left, output.height - region.rows.first);
            job->run(job->context, &region, scratch);
            region.image++;
            region.rows.first = 0;
        }
    }
}

/* With one task there is nothing to divide, which would be a fifth of a short call. */
static void run_images(const void *context, struct claims *claims, void *scratch) {
    const struct window_job *job = context;
    struct region region = {0, {0, job->output.height}, {0, job->output.width}, {0, job->output.channels}};
    (void)claims;
    for (; region.image < job->output.batch; region.image++) job->run(job->context, &region, scratch);
}

/* The longest that a task works, in units of the smallest region's. */
static size_t longest_share(const struct cut *cut, size_t tasks, size_t most_column_parts,
                            size_t most_channel_parts) {
    return divide_up(cut->row_parts * cut->column_parts * cut->channel_parts, tasks) *
           divide_up(most_column_parts, cut->column_parts) *
           divide_up(most_channel_parts, cut->channel_parts);
}

/* Every region has a cost of its own, so a finer cut has to end clearly sooner. */
static void cut_columns_and_channels(struct cut *best, size_t tasks, size_t most_column_parts,
                                     size_t most_channel_parts) {
    size_t soonest = SIZE_MAX;
    for (size_t regions_each = 1; regions_each <= REGIONS_FOR_EACH_TASK; regions_each++) {
        const size_t parts = larger(regions_each * tasks / best->row_parts, 1);
        struct cut by_columns = *best, by_channels = *best;
        by_columns.column_parts = smaller(parts, most_column_parts);
        by_columns.channel_parts = smaller(parts / by_columns.column_parts, most_channel_parts);
        by_channels.channel_parts = smaller(parts, most_channel_parts);
        by_channels.column_parts = smaller(parts / by_channels.channel_parts, most_column_parts);
        for (size_t i = 0; i < 2; i++) {
            const struct cut *cut = i == 0 ? &by_columns : &by_channels;
            const size_t share = longest_share(cut, tasks, most_column_parts, most_channel_parts);
            if (share + share / 8 >= soonest) continue;
            soonest = share;
            *best = *cut;
        }
    }
}

/* Rows are cut first. Columns and channels make up for a short image, and single rows for a small one. */
static void cut_for(struct cut *cut, size_t tasks) {
    const halfk_shape output = cut->job->output;
    const size_t rows = output.batch * output.height, wanted = tasks * REGIONS_FOR_EACH_TASK;
    const size_t most_channel_parts =
        cut->job->whole_pixels ? 1 : larger(output.channels / REGION_CHANNELS, 1);
    const size_t most_column_parts = divide_up(output.width, cut->job->column_step);
    cut->row_step = smaller(output.height, FEWEST_ROWS);
    if (divide_up(rows, cut->row_step) * most_channel_parts * most_column_parts < tasks) cut->row_step = 1;
    cut->row_parts = smaller(divide_up(rows, cut->row_step), wanted);
    if (cut->row_parts == wanted || cut->row_parts % tasks == 0) return;
    if (cut->row_parts > tasks && rows >= wanted * 2 &&
        !cut->job->takes_bands) { /* a part for each task, to the nearest row */
        cut->row_step = 1;
        cut->row_parts -= cut->row_parts % tasks;
        return;
    }
    cut_columns_and_channels(cut, tasks, most_column_parts, most_channel_parts);
}

halfk_status halfk_run_regions(const char *call, const struct window_job *job,
                               const halfk_threadpool *threads) {
    struct cut cut = {job, .row_step = 1, .row_parts = 1, .column_parts = 1, .channel_parts = 1};
    size_t tasks = halfk_tasks_for(threads, job->cycles);
    if (tasks == 1)
        return halfk_run_job(call, &(struct job){1, 1, job->scratch_bytes, run_images, job}, threads);
    cut_for(&cut, tasks);
    size_t tiles = cut.row_parts * cut.column_parts * cut.channel_parts;
    return halfk_run_job(call, &(struct job){tiles, tasks, job->scratch_bytes, run_claimed, &cut}, threads);
}
