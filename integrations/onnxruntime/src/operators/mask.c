/* Attention's masks. */
#include <string.h>

#include "operators/attend.h"

void add_mask(struct run *run, struct attention *attention, const struct tensor *mask) {
    if (!exists(&attention->mask)) {
        attention->mask = *mask;
        return;
    }
    struct tensor sum = temporary(run, TYPE_F32, common_shape(&attention->mask.shape, &mask->shape));
    combine(run, &sum, &attention->mask, HALFK_ADD, mask, NO_ACTIVATION);
    attention->mask = sum;
}

void add_condition(struct run *run, struct attention *attention, const struct tensor *condition, bool masked,
                   float penalty) {
    struct tensor mask = temporary(run, TYPE_F32, condition->shape), zero = scalar(&(float){0}),
                  other = scalar(&penalty);
    select_elements(run, &mask, condition, masked ? &other : &zero, masked ? &zero : &other);
    add_mask(run, attention, &mask);
}

/* ---- Masks that only pad, or are causal ---- */

/* The lowest fp16 number, which like anything below it leaves a key no weight. */
static const float HIDING = -65504;

/* The mask is [batch][head][query][key] with contiguous keys. */
static struct tensor row_of(const struct tensor *mask, size_t entry, size_t query) {
    ptrdiff_t offset = (ptrdiff_t)entry * mask->strides[0] + (ptrdiff_t)query * mask->strides[2];
    return contiguous((char *)mask->data + offset * (ptrdiff_t)element_size(mask->type), mask->type,
                      SHAPE(mask->shape.dims[3]));
}

static bool is_uniform(const struct tensor *row, size_t start, size_t end) {
    size_t size = element_size(row->type);
    const char *first = (char *)row->data + start * size;
    return memcmp(first, first + size, (end - start - 1) * size) == 0;
}

/* Whether the row is `seen` zeros, at least one, and then hides the rest. */
static bool shows_only(const struct tensor *row, size_t seen) {
    size_t keys = row->shape.dims[0];
    if (seen == 0 || float_at(row, 0) != 0 || !is_uniform(row, 0, seen)) return false;
    return seen == keys || (float_at(row, seen) <= HIDING && is_uniform(row, seen, keys));
}

/* Right only for a row that shows_only() some keys. */
static size_t count_seen(const struct tensor *row) {
    size_t low = 0, high = row->shape.dims[0];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (float_at(row, middle) == 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_described_by(const struct tensor *mask, const size_t *counts, bool causal) {
    size_t queries = causal || mask->strides[2] ? mask->shape.dims[2] : 1;
    for (size_t entry = 0; entry < mask->shape.dims[0]; entry++)
        for (size_t query = 0; query < queries; query++) {
            struct tensor row = row_of(mask, entry, query);
            size_t later = causal ? queries - 1 - query : 0;
            if (later >= counts[entry] || !shows_only(&row, counts[entry] - later)) return false;
        }
    return true;
}

void simplify_mask(struct run *run, struct attention *attention) {
    const struct tensor *mask = &attention->mask;
    const size_t *dims = mask->shape.dims;
    bool varies_by_head = dims[1] > 1 && mask->strides[1];
    if (attention->causal || attention->key_counts || varies_by_head ||
        (dims[3] > 1 && mask->strides[3] != 1))
        return;
    size_t *counts = scratch(run, dims[0], sizeof *counts);
    for (size_t entry = 0; entry < dims[0]; entry++) {
        struct tensor last = row_of(mask, entry, dims[2] - 1);
        counts[entry] = count_seen(&last);
    }
    bool is_padding = is_described_by(mask, counts, false);
    if (!is_padding && !is_described_by(mask, counts, true)) return;
    attention->causal = !is_padding;
    attention->key_counts = counts;
    attention->mask = (struct tensor){0};
}
