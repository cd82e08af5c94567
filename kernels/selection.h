/* How a family lists its kernels, and how a driver picks one.
 *
 * Kernels do arithmetic only: they never check, allocate or schedule. They touch no memory outside what their
 * contract describes, and no output's bits depend on how the work was cut. */
#ifndef HALFK_SELECTION_H
#define HALFK_SELECTION_H

#include "sets.h"

#include <stdatomic.h>

/* The forced kernel, until it has run. */
extern const void *_Atomic halfk_awaited_kernel;

/* A kernel's main function starts with this, so that a test can tell that forcing it took effect. */
#define NOTE_RUN(name) note_run(&KERNEL(name))
INLINE void note_run(const void *kernel) {
    if (atomic_load_explicit(&halfk_awaited_kernel, memory_order_relaxed) == kernel)
        halfk_awaited_kernel = NULL;
}

/* A list of these has the best first, and ends with one that is all zero. */
struct kernel_choice {
    const char *name;
    feature_set needs;
    const void *kernel; /* a struct from the family's contract.h */
};

/* A body is compiled once for each kernel set, and names its export after that set. */
#define KERNEL(name) KERNEL_OF(HALFK_SET, name)
#define KERNEL_OF(set, name) KERNEL_SYMBOL(set, name)
#define KERNEL_SYMBOL(set, name) halfk_##set##_##name

/* An entry of a list, with its comma; or nothing, if this build lacks the set. */
#define CHOICE(set, name) IF_BUILT_##set({#name "." #set, NEEDS_##set, &halfk_##set##_##name}, )

/* For a body that add_kernels compiles for the base sets, one of which every CPU has. */
#define BASE_CHOICES(name) CHOICE(avx512, name) CHOICE(avx2, name) CHOICE(neon, name) CHOICE(scalar, name)
#define BASE_KERNELS(name) halfk_avx512_##name, halfk_avx2_##name, halfk_neon_##name, halfk_scalar_##name

/* The forced kernel if the list has it, or else the first that can run. NULL if none can. */
INLINE const struct kernel_choice *choose_kernel(struct target target, const struct kernel_choice *list) {
    for (const struct kernel_choice *choice = list; target.forced && choice->kernel; choice++)
        if (choice == target.forced) return choice;
    while (!has_features(target.features, list->needs)) list++;
    return list->kernel ? list : NULL;
}

INLINE const void *select_kernel(struct target target, const struct kernel_choice *list) {
    const struct kernel_choice *choice = choose_kernel(target, list);
    return choice ? choice->kernel : NULL;
}

#endif
