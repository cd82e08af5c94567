#include "segments.h"

/* A little longer than the best, since a window of 3x3 makes k nine eighths of a power of two. */
static size_t longest_range(const struct gemm_method *method, const struct tuning *tuning) {
    return gemm_best_depth(method, tuning) * 9 / 8;
}

static size_t segments_in_range(const struct gemm_method *method, const struct tuning *tuning, size_t depth) {
    return larger(longest_range(method, tuning) / round_up_to_power(depth, method->depth_step), 1);
}

size_t halfk_segments_workspace(const struct gemm_method *method, const struct tuning *tuning,
                                size_t segments, size_t depth) {
    return smaller(gemm_workspace_bytes(method, segments, depth),
                   gemm_workspace_bytes(method, 1, larger(depth, longest_range(method, tuning))));
}

void halfk_multiply_segments(const struct gemm_method *method, const struct gemm_block *block) {
    size_t ranges = divide_up(block->segments, segments_in_range(method, block->tuning, block->depth));
    if (ranges == 1) {
        method->multiply(block);
        return;
    }
    size_t segment_bytes = gemm_panel_bytes(method, block->depth);
    struct gemm_block part = *block;
    for (size_t i = 0; i < ranges; i++) {
        bool is_last = i + 1 == ranges;
        part.segments = even_part(block->segments, 1, ranges, i).count;
        part.next_b = is_last ? block->next_b
                              : panels_at(part.b.data + part.segments * segment_bytes, part.b.panel_stride);
        part.epilogue = is_last ? block->epilogue : NULL;
        method->multiply(&part);
        part.b = part.next_b;
        part.segment_offsets += part.segments;
        part.resumes = true;
    }
}
