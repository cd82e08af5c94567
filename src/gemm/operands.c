#include "operands.h"

#include <string.h>

enum { HALF = sizeof(halfk_f16), STAGED_DEPTH = 256 };

static halfk_matrix from_corner(halfk_matrix matrix, halfk_tile part) {
    if (matrix.layout == HALFK_TRANSPOSED) part = transposed_tile(part);
    matrix.data = element_at(matrix.data, matrix.type, part.row * matrix.ld + part.column);
    return matrix;
}

void halfk_copy_as_rows(struct target target, halfk_matrix matrix, halfk_tile part, halfk_type type,
                        void *rows, size_t ld) {
    const struct packing_kernels *packing = select_kernel(target, halfk_packing_choices);
    matrix = from_corner(matrix, part);
    if (matrix.type == HALFK_F16 && type == HALFK_F16 && matrix.layout == HALFK_TRANSPOSED) {
        packing->transpose(matrix.data, matrix.ld * HALF, part.columns, part.rows, rows, ld * HALF);
    } else if (matrix.type == type && matrix.layout == HALFK_ROW_MAJOR) {
        for (size_t r = 0; r < part.rows; r++)
            memcpy(output_at(rows, type, r * ld), element_at(matrix.data, type, r * matrix.ld),
                   part.columns * size_of(type));
    } else {
        packing->convert(&(struct conversion){matrix, part.rows, part.columns, .data = rows,
                                              .row_stride = ld * size_of(type),
                                              .panel_stride = PANEL * size_of(type), .type = type});
    }
}

INLINE bool is_plain_halves(const struct b_source *b) {
    return b->matrix.type == HALFK_F16 && !b->row_factors && !b->column_factors;
}

static void copy_as_panels(struct target target, const struct b_source *b, halfk_tile part, halfk_type type,
                           char *panels, size_t panel_stride) {
    const struct packing_kernels *packing = select_kernel(target, halfk_packing_choices);
    const halfk_matrix corner = from_corner(b->matrix, part);
    if (type != HALFK_F16 || !is_plain_halves(b)) {
        packing->convert(&(struct conversion){
            corner, part.rows, part.columns,
            b->row_factors ? element_at(b->row_factors, HALFK_F32, part.row) : NULL,
            b->column_factors ? element_at(b->column_factors, HALFK_F32, part.column) : NULL, panels,
            PANEL * size_of(type), panel_stride, type, .fills_panels = true});
        return;
    }
    const size_t width = corner.layout == HALFK_ROW_MAJOR ? 16 * PANEL : PANEL;
    for (size_t c = 0; c < part.columns; c += width, panels += width / PANEL * panel_stride) {
        halfk_tile piece = {0, c, part.rows, smaller(width, part.columns - c)};
        if (corner.layout == HALFK_ROW_MAJOR) {
            packing->to_panels(from_corner(corner, piece).data, corner.ld * HALF, piece.rows, piece.columns,
                               panels, panel_stride);
            continue;
        }
        if (piece.columns < PANEL) memset(panels, 0, piece.rows * PANEL_ROW_BYTES);
        halfk_copy_as_rows(target, corner, piece, HALFK_F16, panels, PANEL);
    }
}

/* A piece of one panel at a time passes through L1. Each matrix is read in the order in which it is stored.
 */
NOINLINE bool pack_in_own_form(struct target target, const struct gemm_method *method,
                               const struct b_source *b, halfk_tile part, char *panels, size_t panel_stride) {
    _Alignas(CACHE_LINE) char staged[STAGED_DEPTH * PANEL * sizeof(float)];
    const halfk_type type = method->traits & ROUNDS_B || is_plain_halves(b) ? HALFK_F16 : HALFK_F32;
    const size_t down = divide_up(part.rows, STAGED_DEPTH), across = divide_up(part.columns, PANEL);
    const bool goes_down = b->matrix.layout == HALFK_TRANSPOSED || across == 1;
    bool suits = true;
    for (size_t outer = 0; outer < (goes_down ? across : down); outer++) {
        for (size_t inner = 0; inner < (goes_down ? down : across); inner++) {
            size_t k = (goes_down ? inner : outer) * STAGED_DEPTH, c = (goes_down ? outer : inner) * PANEL;
            halfk_tile piece = {part.row + k, part.column + c, smaller(STAGED_DEPTH, part.rows - k),
                                smaller(PANEL, part.columns - c)};
            copy_as_panels(target, b, piece, type, staged, 0);
            suits &= method->pack_b((struct b_block){staged, PANEL * size_of(type), 0}, type, piece.rows, 1,
                                    panels + c / PANEL * panel_stride + method->b_bytes(k), panel_stride);
        }
    }
    return suits;
}

bool halfk_pack_b_part(struct target target, const struct gemm_method *method, struct b_source b,
                       halfk_tile part, char *panels, size_t panel_stride) {
    if (method && method->pack_b) return pack_in_own_form(target, method, &b, part, panels, panel_stride);
    copy_as_panels(target, &b, part, method && method->b_form == B_FLOATS ? HALFK_F32 : HALFK_F16, panels,
                   panel_stride);
    return true;
}
