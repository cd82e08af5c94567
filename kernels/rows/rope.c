/* Rotary embedding. A pair is read before either of its outputs is written, so it may work in place. */
#include "contract.h"
#include "storage.h"

#include <string.h>

struct head {
    struct storage storage;
    const void *input;
    void *output;
    const void *cosines, *sines; /* the token's rows of the tables */
    halfk_type table_type;
    bool has_bf16; /* constantly false in the loops for the usual tables, which spares them a test */
    size_t pairs;
};

/* Rotates `count` pairs, from pair i on, whose members lie in the two halves of the head. */
INLINE void rotate_halves(const struct head *h, size_t i, vfloat cosine, vfloat sine, size_t count) {
    vfloat x = load_as(h->storage.input, h->input, i, count),
           y = load_as(h->storage.input, h->input, h->pairs + i, count);
    store_as(h->storage.output, h->output, i, multiply_add(x, cosine, -(y * sine)), count);
    store_as(h->storage.output, h->output, h->pairs + i, multiply_add(y, cosine, x * sine), count);
}

/* The same for pairs of neighbours, which fill two vectors. */
INLINE void rotate_neighbours(const struct head *h, size_t i, vfloat cosine, vfloat sine, size_t count) {
    vfloat signs = __builtin_convertvector((lane_numbers() & 1) * 2 - 1, vfloat);
    UNROLLED_BY (done, 2 * LANES, LANES) {
        if (done >= 2 * count) break;
        vint pair = (lane_numbers() + (int32_t)done) >> 1;
        vfloat x = load_as(h->storage.input, h->input, 2 * i + done, 2 * count - done);
        vfloat turned = permute(x, lane_numbers() ^ 1) * (permute(sine, pair) * signs);
        store_as(h->storage.output, h->output, 2 * i + done, multiply_add(x, permute(cosine, pair), turned),
                 2 * count - done);
    }
}

INLINE vfloat load_table(const struct head *h, const void *table, size_t i, size_t count) {
    return h->has_bf16 ? load_weights(HALFK_BF16, table, i, count) : load_as(h->table_type, table, i, count);
}

INLINE void rotate(const struct head *h, bool interleaved, size_t i, size_t count) {
    vfloat cosine = load_table(h, h->cosines, i, count), sine = load_table(h, h->sines, i, count);
    if (interleaved)
        rotate_neighbours(h, i, cosine, sine, count);
    else
        rotate_halves(h, i, cosine, sine, count);
}

INLINE void copy_unrotated(const struct head *h, size_t first, size_t end) {
    const struct storage storage = h->storage;
    if (storage.input == storage.output)
        memcpy(output_at(h->output, storage.output, first), element_at(h->input, storage.input, first),
               (end - first) * size_of(storage.input));
    else
        for (size_t i = first; i < end; i += LANES)
            store_as(storage.output, h->output, i, load_as(storage.input, h->input, i, end - i), end - i);
}

INLINE void rotate_tokens(const halfk_rope_args args, const struct storage storage, const bool has_bf16,
                          struct range tokens) {
    size_t pairs = args.rotary_size / 2;
    bool copies = args.rotary_size < args.head_size && args.output != args.input;
    for (size_t token = tokens.first; token < tokens.first + tokens.count; token++) {
        size_t angles = (args.positions ? (size_t)args.positions[token] : token) * pairs;
        for (size_t first = 0; first < args.heads * args.head_size; first += args.head_size) {
            struct head head = {storage,
                                element_at(args.input, storage.input, token * args.input_ld + first),
                                output_at(args.output, storage.output, token * args.output_ld + first),
                                element_at(args.cosines, args.table_type, angles),
                                element_at(args.sines, args.table_type, angles),
                                args.table_type,
                                has_bf16,
                                pairs};
            size_t i = 0;
            for (; i + LANES <= pairs; i += LANES) rotate(&head, args.interleaved, i, LANES);
            if (i < pairs) rotate(&head, args.interleaved, i, pairs - i);
            if (copies) copy_unrotated(&head, args.rotary_size, args.head_size);
        }
    }
}

static void rope(const void *rope_args, struct range tokens, float *scratch) {
    NOTE_RUN(rope);
    const halfk_rope_args *args = rope_args;
    (void)scratch;
    bool has_bf16 = args->table_type == HALFK_BF16;
    if (has_bf16 || PLAIN_LOOPS)
        rotate_tokens(*args, (struct storage){args->input_type, args->output_type, false}, has_bf16, tokens);
    else
        WITH_STORAGE(storage, *args, true, rotate_tokens(*args, storage, false, tokens));
}

const struct row_kernel KERNEL(rope) = {rope};
