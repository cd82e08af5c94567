/* Turns totals in memory into outputs. */
#include "depthwise_block.h"

enum { AT_ONCE = PLAIN_LOOPS ? 1 : REGISTERS / 8 }; /* vectors, whose long chains then overlap */

/* The residual may be the output itself, so no lane is written twice. */
static void finish_with_residual(const struct epilogue *whole, const struct totals *t) {
    const halfk_tile tile = {0, t->channels.first + t->done, t->inner.count, t->channels.count - t->done};
    for (size_t i = 0; i < t->outer.count; i++) {
        struct epilogue e = epilogue_from_row(*whole, t->first_pixel + i * t->outer.step);
        e.ldc *= t->inner.step;
        e.ldr *= t->inner.step;
        e.bias = NULL;
        KERNEL(finish_at)(&e, t->values + i * t->inner.count * t->lanes + t->done, t->lanes, &tile);
    }
}

/* One vector of each pixel, from this lane on. */
INLINE void store_pixels(const halfk_type type, const bool applies_silu, const struct epilogue *e,
                         const struct totals t, size_t first_lane, size_t lanes) {
    const size_t pixel_bytes = e->ldc * size_of(type), step = t.inner.step * pixel_bytes,
                 carry = t.outer.step * pixel_bytes - t.inner.count * step;
    char *corner = output_at(e->c, type, t.first_pixel * e->ldc + t.channels.first + first_lane);
    const float *values = t.values + first_lane;
    size_t offset = 0, inner = t.inner.count;
    for (size_t left = t.inner.count * t.outer.count;; values += AT_ONCE * t.lanes) {
        vfloat x[AT_ONCE];
        UNROLLED (v, AT_ONCE) x[v] = load_f32(values + (v < left ? v * t.lanes : 0));
        if (applies_silu) activate_smoothly(x, AT_ONCE, HALFK_SILU);
        UNROLLED (v, AT_ONCE) {
            store_lanes(type, corner + offset, x[v], lanes);
            if (--left == 0) return;
            offset += step;
            if (--inner == 0) inner = t.inner.count, offset += carry;
        }
    }
}

INLINE void store_all(const halfk_type type, const bool applies_silu, const struct epilogue *e,
                      const struct totals *t) {
    if (!HAS_MASKS && t->channels.count < LANES)
        store_pixels(type, applies_silu, e, *t, 0, t->channels.count % LANES);
    else
        ROLLED for (size_t lane = 0; lane < t->channels.count; lane += LANES) store_pixels(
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
    if (kind != HALFK_IDENTITY)
        KERNEL(activate_vectors)(&activation, t->values, t->inner.count * t->outer.count * t->lanes / LANES);
    e->c_type == HALFK_F16 ? store_all(HALFK_F16, false, e, t) : store_all(HALFK_F32, false, e, t);
}
