/* To its callers this is an ordinary function, as the calling convention has them: it is entered and left
 * outside streaming mode, and ZA is its own. Streaming mode forbids most of NEON, so no compiled code may run
 * in it, and the whole product is one piece of assembly. The mode also clears the predicate registers, which
 * is why this has a file to itself: no caller can assume that it keeps them. */
#include "sme_products.h"

#include "extensions.h"

static size_t streaming_vector_bytes(void) {
    size_t bytes;
    __asm__ volatile(WITH_SME "rdsvl %0, #1" : "=r"(bytes));
    return bytes;
}

/* A caller with data in ZA leaves it there, and points TPIDR2 at one of these. Whoever needs ZA saves it, and
 * clears TPIDR2 to tell the caller so. */
struct lazy_save {
    char *buffer;
    uint16_t slices;
    uint8_t reserved[6];
};

static void commit_lazy_save(size_t vector_bytes) {
    const struct lazy_save *save;
    __asm__ volatile(WITH_SME "mrs %0, tpidr2_el0" : "=r"(save)::"memory");
    if (!save) return;
    for (size_t i = 0; i < sizeof save->reserved; i++)
        if (save->reserved[i])
            __builtin_trap(); /* as the convention asks: there is more to save than is known */
    for (size_t slice = 0; save->buffer && slice < save->slices; slice++)
        __asm__ volatile(WITH_SME "mov x12, %0\n"
                                  "str za[w12, 0], [%1]" ::"r"(slice),
                         "r"(save->buffer + slice * vector_bytes)
                         : "x12", "memory");
    __asm__ volatile(WITH_SME "msr tpidr2_el0, xzr" ::: "memory");
}

/* clang-format off */
/* Stores two neighbouring tiles, from the row at x13, and moves on past them. */
#define STORE_TILES(left, right) \
    "mov w12, #0\n" \
    "5:\n" \
    "st1w {" left "h.s[w12, 0]}, p0, [x13]\n" \
    "st1w {" right "h.s[w12, 0]}, p0, [x13, %[panel], lsl #2]\n" \
    "add x13, x13, %[sums_stride]\n" \
    "add w12, w12, #1\n" \
    "cmp x12, %[width], lsr #2\n" \
    "b.lo 5b\n"

/* ZA is 2 x 2 tiles of `width` bytes across: two vectors of rows, by one vector in each of two panels. A last panel
 * that is alone is taken twice. Changing the mode clears every vector register, and raises every flag in FPSR.
 *   x9   from the first panel to the second     x10, x11   bytes into a panel's step, and into A's
 *   x13  a row of the sums                      x14, x15   a step of A, and of B */
#define SUM_OUTER_PRODUCTS(size) \
    __asm__ volatile(WITH_SME \
        "mrs %[flags], fpsr\n" \
        "smstart\n" \
        "whilelo p0.b, xzr, %[width]\n" \
        "1:\n" /* each two panels */ \
        "cmp %[panels], #1\n" \
        "csel x9, %[panel_stride], xzr, hi\n" \
        "mov x10, #0\n" \
        "2:\n" /* each vector of a panel */ \
        "add x13, %[sums], x10\n" \
        "mov x11, #0\n" \
        "3:\n" /* each two vectors of rows */ \
        "zero {za}\n" \
        "add x14, %[a], x11\n" \
        "add x15, %[b], x10\n" \
        "mov x12, %[steps]\n" \
        "4:\n" /* each step */ \
        "ld1b {z0.b}, p0/z, [x14]\n" \
        "ld1b {z2.b}, p0/z, [x15]\n" \
        "ld1b {z3.b}, p0/z, [x15, x9]\n" \
        "ld1b {z1.b}, p0/z, [x14, %[width]]\n" \
        "add x14, x14, %[a_stride]\n" \
        "add x15, x15, %[b_stride]\n" \
        "fmopa za0.s, p0/m, p0/m, z0." size ", z2." size "\n" \
        "fmopa za1.s, p0/m, p0/m, z0." size ", z3." size "\n" \
        "fmopa za2.s, p0/m, p0/m, z1." size ", z2." size "\n" \
        "fmopa za3.s, p0/m, p0/m, z1." size ", z3." size "\n" \
        "subs x12, x12, #1\n" \
        "b.ne 4b\n" \
        STORE_TILES("za0", "za1") \
        STORE_TILES("za2", "za3") \
        "add x11, x11, %[width], lsl #1\n" \
        "cmp x11, %[rows], lsl #2\n" \
        "b.lo 3b\n" \
        "add x10, x10, %[width]\n" \
        "cmp x10, %[panel], lsl #2\n" \
        "b.lo 2b\n" \
        "add %[b], %[b], %[panel_stride], lsl #1\n" \
        "add %[sums], %[sums], %[panel], lsl #3\n" \
        "subs %[panels], %[panels], #2\n" \
        "b.hi 1b\n" \
        "smstop\n" \
        "msr fpsr, %[flags]" \
        : [flags] "=&r"(flags), [b] "+&r"(b), [sums] "+&r"(sums), [panels] "+&r"(panels) \
        : [a] "r"(p->a), [a_stride] "r"(p->a_stride), [b_stride] "r"(p->b.k_stride), \
          [panel_stride] "r"(p->b.panel_stride), [sums_stride] "r"(p->sums_stride), [rows] "r"(p->rows), \
          [steps] "r"(p->steps), [width] "r"(width), [panel] "r"((size_t)PANEL) \
        : "x9", "x10", "x11", "x12", "x13", "x14", "x15", "cc", "memory", \
          "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", \
          "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", \
          "v30", "v31")
/* clang-format on */

void halfk_sme_sum_outer_products(const struct outer_product *p) {
    const size_t vector_bytes = streaming_vector_bytes(),
                 width = smaller(vector_bytes, PANEL * sizeof(float));
    commit_lazy_save(vector_bytes);
    uint64_t flags;
    const char *b = p->b.data;
    float *sums = p->sums;
    size_t panels = divide_up(p->columns, PANEL);
    if (p->type == HALFK_F16)
        SUM_OUTER_PRODUCTS("h");
    else
        SUM_OUTER_PRODUCTS("s");
}
