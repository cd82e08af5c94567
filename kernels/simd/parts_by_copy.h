/* Partial loads and stores for instruction sets without masks. `count` is at most the lanes, and a load fills
 * the other lanes with zeros. They go through 64-bit words in registers: a vector load of narrower stores
 * would wait until those had reached the cache. */
#ifndef HALFK_PARTS_BY_COPY_H
#define HALFK_PARTS_BY_COPY_H

#include <string.h>

/* The portable set is worth less code. */
#if defined(HALFK_SCALAR_SIMD_H)
#define PARTIAL __attribute__((unused)) NOINLINE
#else
#define PARTIAL INLINE
#endif

typedef uint64_t vwords __attribute__((vector_size(sizeof(vfloat))));

enum { WORD_HALVES = 4, WORDS = sizeof(vwords) / sizeof(uint64_t) };

/* Copies up to a word's halves. Each size is a constant, so that either side may be a register. */
INLINE void copy_word(void *destination, const void *source, size_t count) {
    if (count >= WORD_HALVES)
        memcpy(destination, source, 8);
    else if (count >= 2)
        memcpy(destination, source, 4);
    else
        memcpy(destination, source, 2);
    if (count == 3) memcpy((char *)destination + 4, (const char *)source + 4, 2);
}

INLINE vwords load_words(const void *source, size_t count, const size_t most_words) {
    vwords words = {0};
    UNROLLED (i, most_words) {
        uint64_t word = 0;
        if (count > i * WORD_HALVES)
            copy_word(&word, (const char *)source + i * sizeof word, count - i * WORD_HALVES);
        words[i] = word;
    }
    return words;
}

INLINE void store_words(void *destination, vwords words, size_t count, const size_t most_words) {
    UNROLLED (i, most_words) {
        uint64_t word = words[i];
        if (count > i * WORD_HALVES)
            copy_word((char *)destination + i * sizeof word, &word, count - i * WORD_HALVES);
    }
}

PARTIAL vushort load_bits_part(const void *source, size_t count) {
    return (vushort)load_words(source, count, WORDS);
}

PARTIAL void store_bits_part(void *destination, vushort x, size_t count) {
    store_words(destination, (vwords)x, count, WORDS);
}

INLINE vfloat load_f32_part(const void *source, size_t count) {
    return (vfloat)load_bits_part(source, count * 2);
}

INLINE void store_f32_part(void *destination, vfloat x, size_t count) {
    store_bits_part(destination, (vushort)x, count * 2);
}

PARTIAL vfloat load_f16_part(const void *source, size_t count) {
    vwords halves = load_words(source, count, WORDS / 2);
    return load_f16(&halves);
}

PARTIAL vfloat load_bf16_part(const void *source, size_t count) {
    vwords halves = load_words(source, count, WORDS / 2);
    return load_bf16(&halves);
}

PARTIAL void store_f16_part(void *destination, vfloat x, size_t count) {
    vwords halves = {0};
    store_f16(&halves, x);
    store_words(destination, halves, count, WORDS / 2);
}

#endif
