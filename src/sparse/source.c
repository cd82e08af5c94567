#include "source.h"

#include "base/checks.h"

static halfk_status check_structure(const char *call, const halfk_sparse_source *source) {
    size_t block_rows = divide_up(source->rows, source->block_height);
    size_t block_columns = divide_up(source->columns, source->block_width);
    const int32_t *starts = source->row_starts;
    if (starts[0] != 0) return INVALID(call, "row_starts[0] (%d) is not 0", starts[0]);
    for (size_t row = 0; row < block_rows; row++)
        if (starts[row + 1] < starts[row])
            return INVALID(
                call,
                "block row %zu ends before it starts: row_starts[%zu] (%d) is less than row_starts[%zu] (%d)",
                row, row + 1, starts[row + 1], row, starts[row]);

    size_t blocks = (size_t)starts[block_rows];
    if (blocks == 0) return HALFK_OK;
    if (!fits_in_memory(blocks, source->block_height * source->block_width, size_of(source->type)))
        return INVALID(call, "the size of the values overflows: row_starts ends at %zu", blocks);
    TRY(check_pointer(call, "values", source->values));
    TRY(check_pointer(call, "block_columns", source->block_columns));
    for (size_t row = 0; row < block_rows; row++) {
        for (int32_t i = starts[row]; i < starts[row + 1]; i++) {
            int32_t column = source->block_columns[i];
            if (column < 0 || (size_t)column >= block_columns)
                return INVALID(
                    call, "in block row %zu, block_columns[%d] (%d) is not one of the %zu columns of blocks",
                    row, i, column, block_columns);
        }
    }
    return HALFK_OK;
}

halfk_status halfk_check_source(const char *call, const halfk_sparse_source *source) {
    TRY(check_limit(call, "rows", source->rows, HALFK_MAX_SPARSE_EXTENT));
    TRY(check_limit(call, "columns", source->columns, HALFK_MAX_SPARSE_EXTENT));
    TRY(check_limit(call, "block_height", source->block_height, HALFK_MAX_SPARSE_BLOCK_EXTENT));
    TRY(check_limit(call, "block_width", source->block_width, HALFK_MAX_SPARSE_BLOCK_EXTENT));
    if (source->block_height == 0) return INVALID(call, "block_height (0) is less than 1");
    if (source->block_width == 0) return INVALID(call, "block_width (0) is less than 1");
    if (source->type != HALFK_F16 && source->type != HALFK_F32 && source->type != HALFK_BF16 &&
        source->type != HALFK_I16)
        return INVALID(call, "type (%d) is not HALFK_F16, HALFK_F32, HALFK_BF16 or HALFK_I16",
                       (int)source->type);
    if (source->row_starts) return check_structure(call, source);

    if (source->rows == 0 || source->columns == 0) return HALFK_OK;
    if (source->block_columns) return INVALID(call, "row_starts is NULL, but block_columns is not");
    if (!fits_in_memory(source->rows, source->columns, size_of(source->type)))
        return INVALID(call, "the size overflows: rows is %zu and columns is %zu", source->rows,
                       source->columns);
    return check_pointer(call, "values", source->values);
}

/* Minus zero is zero too. The bits are tested, since DAZ would hide a subnormal float from a comparison. */
static bool is_zero(halfk_type type, const void *value) {
    if (type != HALFK_F32) return (*(const uint16_t *)value & (type == HALFK_I16 ? 0xFFFF : 0x7FFF)) == 0;
    union {
        float value;
        uint32_t bits;
    } word = {*(const float *)value};
    return (word.bits & INT32_MAX) == 0;
}

static bool is_all_zero(halfk_type type, const struct source_block *block) {
    for (size_t r = 0; r < block->rows; r++)
        for (size_t c = 0; c < block->columns; c++)
            if (!is_zero(type, element_at(block->values, type, r * block->stride + c))) return false;
    return true;
}

static struct source_block block_at(const halfk_sparse_source *source, size_t block_row, size_t block_column,
                                    size_t first_value, size_t stride) {
    return (struct source_block){
        block_column * source->block_width,
        smaller(source->block_height, source->rows - block_row * source->block_height),
        smaller(source->block_width, source->columns - block_column * source->block_width),
        element_at(source->values, source->type, first_value), stride};
}

bool halfk_next_source_block(const halfk_sparse_source *source, size_t block_row, size_t *position,
                             struct source_block *block) {
    size_t height = source->block_height, width = source->block_width;
    if (source->row_starts) {
        size_t i = (size_t)source->row_starts[block_row] + (*position)++;
        if (i >= (size_t)source->row_starts[block_row + 1]) return false;
        *block = block_at(source, block_row, (size_t)source->block_columns[i], i * height * width, width);
        return true;
    }
    while (*position * width < source->columns) {
        size_t column = (*position)++;
        *block = block_at(source, block_row, column, block_row * height * source->columns + column * width,
                          source->columns);
        if (!is_all_zero(source->type, block)) return true;
    }
    return false;
}
