/* Turns totals in memory into outputs. */
#include "depthwise_block.h"

/* The residual may be the output itself, so no lane is written twice. */
static void finish_with_residual(const struct epilogue *whole, const struct totals *t) {
    const halfk_tile tile = {0, t->channels.first + t->done, t->pixels, t->channels.count - t->done};
    for (size_t row = 0; row < t->rows; row++) {
        struct epilogue e = epilogue_from_row(*whole, t->first_pixel + row * t->pixel_row);
        e.ldc *= t->pixel_step;
        e.ldr *= t->pixel_step;
        e.bias = NULL;
        KERNEL(finish)(&e, t->values + row * t->row_step + t->done, t->lanes, tile);
    }
}

INLINE void store_rows(const halfk_type type, const bool applies_silu, const struct epilogue *e,
                       const struct totals t, size_t first_lane, size_t lanes) {
    const size_t ldc = e->ldc, step = t.pixel_step * ldc * size_of(type);
    void *corner = output_at(e->c, type, t.first_pixel * ldc + t.channels.first + first_lane);
    ROLLED for (size_t row = 0; row < t.rows; row++) {
        const float *value = t.values + row * t.row_step + first_lane, *end = value + t.pixels * t.lanes;
        char *output = output_at(corner, type, row * t.pixel_row * ldc);
        ROLLED for (; value < end; value += t.lanes, output += step) {
            const vfloat x = applies_silu ? silu(load_f32(value)) : load_f32(value);
            store_lanes(type, output, x, lanes);
        }
    }
}

INLINE void store_all(const halfk_type type, const bool applies_silu, const struct epilogue *e,
                      const struct totals *t) {
    if (!HAS_MASKS && t->channels.count < LANES)
        store_rows(type, applies_silu, e, *t, 0, t->channels.count % LANES);
    else
        ROLLED for (size_t lane = 0; lane < t->channels.count; lane += LANES) store_rows(
            type, applies_silu, e, *t, lane, HAS_MASKS ? smaller(t->channels.count, LANES) : LANES);
}

/* SiLU is the usual activation here, and is worth saving a pass for. */
void KERNEL(finish_totals)(const struct epilogue *e, const struct totals *t) {
    const halfk_activation_kind kind = e->activation.kind;
    if (PLAIN_LOOPS || e->residual) {
        finish_with_residual(e, t);
        return;
    }
    if (kind == HALFK_SILU) {
        e->c_type == HALFK_F16 ? store_all(HALFK_F16, true, e, t) : store_all(HALFK_F32, true, e, t);
        return;
    }
    const halfk_activation activation =
        kind == HALFK_RELU ? (halfk_activation){HALFK_CLIP, 0, INFINITY} : e->activation;
    for (size_t row = 0; kind != HALFK_IDENTITY && row < t->rows; row++)
        KERNEL(activate_vectors)(&activation, t->values + row * t->row_step, t->pixels * t->lanes / LANES);
    e->c_type == HALFK_F16 ? store_all(HALFK_F16, false, e, t) : store_all(HALFK_F32, false, e, t);
}
