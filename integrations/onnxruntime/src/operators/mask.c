/* Attention's masks. */
#include <math.h>
#include <string.h>

#include "operators/attend.h"

void add_mask(struct run *run, struct attention *attention, const struct tensor *mask) {
    attention->mask = combined(run, mask, HALFK_ADD, &attention->mask, NO_ACTIVATION);
}

void add_condition(struct run *run, struct attention *attention, const struct tensor *is_seen,
                   float penalty) {
    struct tensor mask = temporary(run, TYPE_F32, is_seen->shape, NULL), zero = scalar(&(float){0}),
                  other = scalar(&penalty);
    select_elements(run, &mask, is_seen, &zero, &other);
    add_mask(run, attention, &mask);
}

/* The mask's rows are few, unless they vary along every axis. Most show a key at one of their ends. */
void fill_masked_rows(struct run *run, const struct attention *attention, const struct tensor *y,
                      float number) {
    struct tensor mask = attention->mask;
    if (!exists(&mask) || count_of(&y->shape) == 0 || count_of(&mask.shape) == 0) return;
    size_t *dims = mask.shape.dims, keys = dims[3];
    for (size_t axis = 0; axis < 3; axis++)
        if (mask.strides[axis] == 0) dims[axis] = 1;
    for (size_t row = 0, rows = count_between(&mask.shape, 0, 3); row < rows; row++) {
        struct tensor penalties = {element_at(&mask, row * keys), mask.type, SHAPE(keys),
                                   .strides = {mask.strides[3]}};
        size_t hidden = 0;
        while (hidden < keys &&
               float_at(&penalties, hidden % 2 ? keys - 1 - hidden / 2 : hidden / 2) == -INFINITY)
            hidden++;
        if (hidden < keys) continue;
        struct tensor place = *y;
        for (size_t axis = 3, rest = row; axis-- > 0; rest /= dims[axis])
            if (dims[axis] > 1) place = sliced(&place, axis, rest % dims[axis], 1);
        fill(run, &place, number);
    }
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
