/* Makes a small piece of any operand look like fp16. */
#ifndef HALFK_STAGING_H
#define HALFK_STAGING_H

#include "gemm/contract.h"

enum { STAGED_HALVES = 2048 };

struct halves {
    const halfk_f16 *data;
    size_t ld;
};

/* `piece` counts stored rows and columns. An F32 piece is rounded into `room`, which has STAGED_HALVES. */
INLINE struct halves as_halves(const struct kernels *kernels, halfk_matrix matrix, halfk_tile piece,
                               halfk_f16 *room) {
    const void *corner = element_at(matrix.data, matrix.type, piece.row * matrix.ld + piece.column);
    if (matrix.type == HALFK_F16) return (struct halves){corner, matrix.ld};
    for (size_t r = 0; r < piece.rows; r++)
        kernels->vectors->narrow((const float *)corner + r * matrix.ld, room + r * piece.columns,
                                 piece.columns);
    return (struct halves){room, piece.columns};
}

#endif
