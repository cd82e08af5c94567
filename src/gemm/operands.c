#include "operands.h"

#include "vector/contract.h"

#include <string.h>

enum { HALF = sizeof(halfk_f16), ROUNDED_HALVES = 2048, STAGED_DEPTH = 256 };

/* Rows of halves, at any address. The stride counts bytes. */
struct halves {
    const char *data;
    size_t stride;
};

/* `piece` counts stored rows and columns. An F32 piece is rounded into `room`, which has ROUNDED_HALVES. */
static struct halves as_halves(struct target target, halfk_matrix matrix, halfk_tile piece, halfk_f16 *room) {
    const void *corner = element_at(matrix.data, matrix.type, piece.row * matrix.ld + piece.column);
    if (matrix.type == HALFK_F16) return (struct halves){corner, matrix.ld * HALF};
    const struct vector_kernels *vectors = select_vectors(target);
    for (size_t r = 0; r < piece.rows; r++)
        vectors->narrow((const float *)corner + r * matrix.ld, room + r * piece.columns, piece.columns);
    return (struct halves){(const char *)room, piece.columns * HALF};
}

void halfk_copy_as_rows(struct target target, halfk_matrix matrix, halfk_tile part, void *rows, size_t ld) {
    const struct packing_kernels *packing = select_kernel(target, halfk_packing_choices);
    bool transposes = matrix.layout == HALFK_TRANSPOSED;
    size_t height = transposes ? part.rows : 1, width = part.columns;
    if (matrix.type == HALFK_F32) {
        height = smaller(height, ROUNDED_HALVES / PANEL);
        width = transposes ? PANEL : ROUNDED_HALVES;
    }
    halfk_f16 room[ROUNDED_HALVES];
    for (size_t r = 0; r < part.rows; r += height) {
        for (size_t c = 0; c < part.columns; c += width) {
            halfk_tile piece = {part.row + r, part.column + c, smaller(height, part.rows - r),
                                smaller(width, part.columns - c)};
            struct halves source =
                as_halves(target, matrix, transposes ? transposed_tile(piece) : piece, room);
            char *destination = output_at(rows, HALFK_F16, r * ld + c);
            if (transposes)
                packing->transpose(source.data, source.stride, piece.columns, piece.rows, destination,
                                   ld * HALF);
            else
                memcpy(destination, source.data, piece.columns * HALF);
        }
    }
}

static void pack_rows_of_b(struct target target, halfk_matrix b, halfk_tile part, char *panels,
                           size_t panel_stride) {
    const struct packing_kernels *packing = select_kernel(target, halfk_packing_choices);
    const size_t width = 16 * PANEL,
                 depth = b.type == HALFK_F32 ? ROUNDED_HALVES / smaller(width, part.columns) : part.rows;
    halfk_f16 room[ROUNDED_HALVES];
    for (size_t c = 0; c < part.columns; c += width) {
        for (size_t k = 0; k < part.rows; k += depth) {
            halfk_tile piece = {part.row + k, part.column + c, smaller(depth, part.rows - k),
                                smaller(width, part.columns - c)};
            struct halves source = as_halves(target, b, piece, room);
            packing->to_panels(source.data, source.stride, piece.rows, piece.columns,
                               panels + c / PANEL * panel_stride + k * PANEL_ROW_BYTES, panel_stride);
        }
    }
}

static void pack_halves(struct target target, halfk_matrix b, halfk_tile part, char *panels,
                        size_t panel_stride) {
    if (b.layout == HALFK_ROW_MAJOR) {
        pack_rows_of_b(target, b, part, panels, panel_stride);
        return;
    }
    for (size_t c = 0; c < part.columns; c += PANEL, panels += panel_stride) {
        halfk_tile panel = {part.row, part.column + c, part.rows, smaller(PANEL, part.columns - c)};
        if (panel.columns < PANEL) memset(panels, 0, panel.rows * PANEL_ROW_BYTES);
        halfk_copy_as_rows(target, b, panel, panels, PANEL);
    }
}

/* A piece of one panel at a time passes through L1 as halves. */
NOINLINE void pack_in_own_form(struct target target, const struct gemm_method *method, halfk_matrix b,
                               halfk_tile part, char *panels, size_t panel_stride) {
    _Alignas(CACHE_LINE) char halves[STAGED_DEPTH * PANEL_ROW_BYTES];
    for (size_t k = 0; k < part.rows; k += STAGED_DEPTH, panels += method->b_bytes(STAGED_DEPTH)) {
        for (size_t c = 0; c < part.columns; c += PANEL) {
            halfk_tile piece = {part.row + k, part.column + c, smaller(STAGED_DEPTH, part.rows - k),
                                smaller(PANEL, part.columns - c)};
            pack_halves(target, b, piece, halves, 0);
            method->pack_b((struct b_block){halves, PANEL_ROW_BYTES, 0}, HALFK_F16, piece.rows, 1,
                           panels + c / PANEL * panel_stride, panel_stride);
        }
    }
}

void halfk_pack_b_part(struct target target, const struct gemm_method *method, halfk_matrix b,
                       halfk_tile part, char *panels, size_t panel_stride) {
    if (method && method->pack_b)
        pack_in_own_form(target, method, b, part, panels, panel_stride);
    else
        pack_halves(target, b, part, panels, panel_stride);
}
