/* Partial loads and stores for instruction sets without masks. `count` is at most the lanes, and a load fills
 * the other lanes with zeros. */
#ifndef HALFK_PARTS_BY_COPY_H
#define HALFK_PARTS_BY_COPY_H

#include <string.h>

/* An even number of bytes, up to a vector's, without a call that would spill every register. */
INLINE void copy_part(void *destination, const void *source, size_t bytes) {
    size_t done = 0;
    UNROLL for (size_t piece = sizeof(vfloat); piece >= 2; piece /= 2) {
        if (!(bytes & piece)) continue;
        memcpy((char *)destination + done, (const char *)source + done, piece);
        done += piece;
    }
}

INLINE vushort load_bits_part(const void *source, size_t count) {
    vushort room[2] = {0}; /* the second only shows compilers that no piece overruns */
    copy_part(room, source, count * 2);
    return room[0];
}

INLINE void store_bits_part(void *destination, vushort x, size_t count) {
    vushort room[2] = {x};
    copy_part(destination, room, count * 2);
}

INLINE vfloat load_f32_part(const void *source, size_t count) {
    return (vfloat)load_bits_part(source, count * 2);
}

INLINE void store_f32_part(void *destination, vfloat x, size_t count) {
    store_bits_part(destination, (vushort)x, count * 2);
}

INLINE vfloat load_f16_part(const void *source, size_t count) {
    vushort halves = load_bits_part(source, count);
    return load_f16(&halves);
}

INLINE void store_f16_part(void *destination, vfloat x, size_t count) {
    vushort halves = {0};
    store_f16(&halves, x);
    store_bits_part(destination, halves, count);
}

#endif
