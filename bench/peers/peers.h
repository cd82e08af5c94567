/* Other libraries, as contenders. Each gets its weights packed its own way ahead of time, is timed on its
 * execute call alone, and enters every form that might be its fastest. */
#ifndef BENCH_PEERS_H
#define BENCH_PEERS_H

#include "cases/dot.h"
#include "cases/gemm.h"
#include "cases/sparse.h"
#include "cases/window.h"

typedef struct {
    const char *name;
    const char *(*version)(void);
    /* NULL for a family that it lacks. */
    void (*enter_gemm)(const gemm_problem *problem);
    void (*enter_window)(const window_problem *problem);
    void (*enter_dot)(const dot_problem *problem);
    void (*enter_sparse)(const sparse_problem *problem); /* with f32 weights */
} peer;

extern const peer onednn_peer, mkl_peer, xnnpack_peer;

/* Those in this build, or none without --peers. Ended by NULL. */
const peer *const *racing_peers(void);

void enter_gemm_peers(const gemm_problem *problem);
void enter_window_peers(const window_problem *problem);
void enter_dot_peers(const dot_problem *problem);
void enter_sparse_peers(const sparse_problem *problem);

#endif
