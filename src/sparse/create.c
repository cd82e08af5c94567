/* Copies a source into a halfk_sparse. */
#include "base/checks.h"
#include "matrix.h"
#include "platform/memory.h"
#include "source.h"

#include <string.h>

enum {
    MOST_STAGED_COLUMNS = 1 << 18, /* a megabyte of floats */
    COLUMNS_A_BLOCK_PAYS_FOR = 8   /* to be staged, by what it gains from that */
};

/* The stored blocks that a source's block reaches into from side to side, in the mean; or 0 if it may not be
 * cut that way. Extra columns hold zeros, and multiply a part of x that must have no effect. So they are
 * allowed only in fixed point, which has no NaN. */
static double pieces_across(const halfk_sparse_source *source, size_t width) {
    size_t misalignment = source->block_width % width; /* listed widths are powers of two */
    if (misalignment != 0 && source->type != HALFK_I16) return 0;
    size_t alignment = misalignment ? misalignment & -misalignment : width;
    return (double)(source->block_width + width - alignment) / (double)width;
}

/* The shape that does a source block's work soonest: its own, or pieces of a listed one. Their height need
 * not divide the block's, since the sums of extra rows can be dropped. */
static struct sparse_blocks stored_form(const halfk_sparse_source *source) {
    struct sparse_blocks best = {
        .height = source->block_height, .width = source->block_width, .type = source->type};
    double least_cycles = block_cycles(&best);
    for (size_t i = BLOCK_OF_ANY_SHAPE; i-- > 0;) {
        struct sparse_blocks form = {
            .height = block_shapes[i].height, .width = block_shapes[i].width, .type = source->type};
        double pieces =
            (double)divide_up(source->block_height, form.height) * pieces_across(source, form.width);
        if (pieces == 0 || pieces * block_cycles(&form) >= least_cycles) continue;
        best = form;
        least_cycles = pieces * block_cycles(&form);
    }
    /* Converting a lone half takes longer than all the rest of its work. */
    if (shape_of(&best) == BLOCK_1X1 && best.type == HALFK_F16) best.type = HALFK_F32;
    if (best.type == HALFK_BF16) best.type = HALFK_F32; /* no kernel reads it */
    return best;
}

/* The columns of stored blocks that hold part of a source's block. */
static struct range pieces_of(const struct source_block *block, size_t width) {
    size_t first = block->first_column / width;
    return (struct range){first, divide_up(block->first_column + block->columns, width) - first};
}

static bool is_scattered(const halfk_sparse_source *source, const struct sparse_blocks *form,
                         uint64_t blocks) {
    return divide_up(source->columns, form->width) > UINT16_MAX + 1 ||
           source->columns > MOST_STAGED_COLUMNS || source->columns / COLUMNS_A_BLOCK_PAYS_FOR >= blocks;
}

struct census {
    size_t source_blocks;
    uint64_t stored_blocks, most_in_a_row;
};

static struct census count_blocks(const halfk_sparse_source *source, const struct sparse_blocks *form) {
    struct census census = {0};
    struct source_block block;
    for (size_t row = 0; row * source->block_height < source->rows; row++) {
        uint64_t across = 0;
        for (size_t position = 0; halfk_next_source_block(source, row, &position, &block);) {
            census.source_blocks++;
            uint64_t pieces = pieces_of(&block, form->width).count;
            across += pieces;
            census.stored_blocks += pieces * divide_up(block.rows, form->height);
        }
        if (across > census.most_in_a_row) census.most_in_a_row = across;
    }
    return census;
}

/* The matrix's arrays, while they can still be written. */
struct filling {
    struct sparse_blocks form;
    halfk_type source_type;
    void *values, *columns;
    int32_t *counts;
    size_t *blocks_before;
    size_t blocks;
};

static void copy_weights(const struct filling *to, size_t index, const void *weights, size_t count) {
    void *destination = output_at(to->values, to->form.type, index);
    if (to->form.type == to->source_type)
        memcpy(destination, weights, count * size_of(to->form.type));
    else if (to->source_type == HALFK_F16) /* only single halves are widened */
        *(float *)destination = halfk_to_f32(*(const halfk_f16 *)weights);
    else
        for (size_t i = 0; i < count; i++)
            memcpy((float *)destination + i, &(uint32_t){(uint32_t)((const uint16_t *)weights)[i] << 16},
                   sizeof(float));
}

/* Appends the stored blocks that make up the source block's rows from `first_row`. */
static void append_slice(struct filling *to, const struct source_block *block, size_t first_row) {
    const struct sparse_blocks *form = &to->form;
    const struct range pieces = pieces_of(block, form->width);
    for (size_t piece = pieces.first; piece < pieces.first + pieces.count; piece++, to->blocks++) {
        if (form->scattered)
            ((int32_t *)to->columns)[to->blocks] = (int32_t)piece;
        else
            ((uint16_t *)to->columns)[to->blocks] = (uint16_t)piece;
        /* The columns that the piece and the block have in common. */
        const size_t left = piece * form->width, first = larger(left, block->first_column);
        const size_t end = smaller(left + form->width, block->first_column + block->columns);
        for (size_t r = 0; r < smaller(form->height, block->rows - first_row); r++) {
            size_t weight = (first_row + r) * block->stride + first - block->first_column;
            copy_weights(to, (to->blocks * form->height + r) * form->width + first - left,
                         element_at(block->values, to->source_type, weight), end - first);
        }
    }
}

static void fill(struct filling *to, const halfk_sparse_source *source, size_t block_rows) {
    struct source_block block;
    size_t slices = divide_up(source->block_height, to->form.height);
    ASSUME(slices > 0);
    for (size_t row = 0; row < block_rows; row++) {
        for (size_t position = 0; halfk_next_source_block(source, row / slices, &position, &block);)
            append_slice(to, &block, row % slices * to->form.height);
        to->blocks_before[row + 1] = to->blocks;
        to->counts[row] = (int32_t)(to->blocks - to->blocks_before[row]);
    }
}

/* Returns where the array starts. */
static size_t reserve(uint64_t *bytes, uint64_t count, size_t size) {
    uint64_t start = *bytes;
    *bytes += (count * size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return (size_t)start;
}

halfk_status halfk_sparse_create(const halfk_sparse_source *source, halfk_sparse **matrix) {
    const char *call = __func__;
    TRY(check_pointer(call, "source", source));
    TRY(check_pointer(call, "matrix", matrix));
    TRY(halfk_check_source(call, source));

    struct sparse_blocks form = stored_form(source);
    struct census census = count_blocks(source, &form);
    form.scattered = is_scattered(source, &form, census.stored_blocks);
    struct row_padding padding = {source->block_height,
                                  round_up(source->block_height, form.height) - source->block_height};
    size_t block_rows = source->rows ? stored_row_of(padding, source->rows - 1) / form.height + 1 : 0;
    uint64_t bytes = 0;
    reserve(&bytes, 1, sizeof **matrix);
    size_t blocks_before = reserve(&bytes, block_rows + 1, sizeof(size_t));
    size_t counts = reserve(&bytes, block_rows, sizeof(int32_t));
    size_t columns =
        reserve(&bytes, census.stored_blocks, form.scattered ? sizeof(int32_t) : sizeof(uint16_t));
    size_t values = reserve(&bytes, census.stored_blocks, form.height * form.width * size_of(form.type));
    if (census.source_blocks > INT32_MAX || census.most_in_a_row > INT32_MAX || bytes > PTRDIFF_MAX)
        return UNSUPPORTED(call, "the source has too many blocks (%zu)", census.source_blocks);

    char *memory = halfk_allocate_aligned((size_t)bytes);
    if (!memory) return OUT_OF_MEMORY(call, (size_t)bytes);
    memset(memory, 0, (size_t)bytes);
    struct filling to = {form,
                         source->type,
                         memory + values,
                         memory + columns,
                         (int32_t *)(memory + counts),
                         (size_t *)(memory + blocks_before),
                         0};
    fill(&to, source, block_rows);

    form.values = to.values;
    form.columns = to.columns;
    form.counts = to.counts;
    *matrix = (halfk_sparse *)memory;
    **matrix = (halfk_sparse){source->rows,
                              source->columns,
                              form,
                              padding,
                              block_rows,
                              to.blocks_before,
                              {census.source_blocks, (size_t)bytes}};
    return HALFK_OK;
}

void halfk_sparse_destroy(halfk_sparse *matrix) { halfk_free_aligned(matrix); }

halfk_sparse_size halfk_sparse_stored_size(const halfk_sparse *matrix) {
    return matrix ? matrix->size : (halfk_sparse_size){0};
}
