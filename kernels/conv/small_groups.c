/* Direct convolution of groups so small that a vector holds several. */
#include "contract.h"
#include "gemm/cursor.h"

enum { PIXELS = REGISTERS >= 32 ? 6 : 3, SUMS = PIXELS * TURN_STEP };

INLINE void fill_vector(const halfk_type type, const bool permutes, const struct group_pixels *pixels,
                        size_t first, size_t channels, char *slots, size_t slot_bytes) {
    const vint lanes = permutes ? (vint)load_f32(pixels->channel_of) : (vint){0};
    const size_t stride = pixels->input_ld * size_of(type);
    const char *input = element_at(pixels->input, type, first);
    ROLLED for (size_t i = 0; i < pixels->count; i++) {
        const vfloat x = HAS_MASKS && type == HALFK_F16
                             ? load_f16_part(input + i * stride, channels)
                             : load_rounded(type, pixels->rounds, input + i * stride, 0, channels);
        store_f32(slots + i * slot_bytes, permutes ? permute(x, lanes) : x);
    }
}

/* The last vector goes first, so that it may overhang into the next slot. */
static void fill_slots(const struct group_pixels *shared, char *slots, size_t slot_bytes) {
    const struct group_pixels pixels = *shared; /* a copy, which the stores cannot alias */
    for (size_t v = divide_up(pixels.channels, pixels.channels_in_vector); v-- > 0;) {
        const size_t first = v * pixels.channels_in_vector,
                     channels = smaller(pixels.channels - first, pixels.channels_in_vector);
        const bool permutes = pixels.channel_of && channels < LANES;
        char *vectors = slots + v * sizeof(vfloat);
        if (pixels.type != HALFK_F16 || IS_PORTABLE)
            fill_vector(pixels.type, permutes, &pixels, first, channels, vectors, slot_bytes);
        else if (permutes)
            fill_vector(HALFK_F16, true, &pixels, first, channels, vectors, slot_bytes);
        else
            fill_vector(HALFK_F16, false, &pixels, first, channels, vectors, slot_bytes);
    }
}

INLINE void add_taps(vfloat sums[SUMS], const struct group_block *block, size_t first_pixel,
                     const float *weights) {
    const char *windows[PIXELS];
    UNROLLED (p, PIXELS) windows[p] = block->band + block->window_starts[first_pixel + p];
    ASSUME(block->taps > 0);
    ROLLED for (size_t tap = 0; tap < block->taps; tap++, weights += TURN_STEP * LANES) {
        vfloat inputs[PIXELS];
        UNROLLED (p, PIXELS) inputs[p] = load_f32(windows[p] + block->tap_offsets[tap]);
        UNROLLED (t, TURN_STEP) {
            vfloat weight = load_f32(weights + t * LANES);
            UNROLLED (p, PIXELS) sums[t * PIXELS + p] = accumulate(sums[t * PIXELS + p], inputs[p], weight);
        }
    }
}

/* Sums past the last turn are dropped, since zero times an infinite input is NaN. */
INLINE void collect_turns(vfloat sums[SUMS], const struct group_block *block, size_t first_turn,
                          float *outputs) {
    UNROLLED (t, TURN_STEP) {
        if (t > 0 && first_turn + t >= block->turns) break;
        vint lanes = (vint)load_f32(block->output_from + (first_turn + t) * LANES);
        UNROLLED (p, PIXELS) {
            vfloat moved = permute(sums[t * PIXELS + p], lanes);
            sums[p] = t == 0 ? moved : sums[p] + moved;
        }
    }
    if (first_turn > 0)
        UNROLLED (p, PIXELS) sums[p] += load_f32(outputs + p * block->sums_stride);
    UNROLLED (p, PIXELS) store_f32(outputs + p * block->sums_stride, sums[p]);
}

static void multiply(const struct group_block *shared) {
    NOTE_RUN(small_groups);
    const struct group_block block = *shared;
    for (size_t pixel = 0; pixel < block.pixels; pixel += PIXELS) {
        for (size_t turn = 0; turn < block.turns; turn += TURN_STEP) {
            vfloat sums[SUMS];
            UNROLLED (i, SUMS) sums[i] = splat(0);
            add_taps(sums, &block, pixel, block.weights + turn * block.taps * LANES);
            collect_turns(sums, &block, turn, block.sums + pixel * block.sums_stride);
        }
    }
}

const struct small_group_kernels KERNEL(small_groups) = {LANES, PIXELS, fill_slots, multiply};
