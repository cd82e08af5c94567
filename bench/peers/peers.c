#include "peers.h"

static const peer *const built[] = {
#if defined(HAVE_onednn)
    &onednn_peer,
#endif
#if defined(HAVE_mkl)
    &mkl_peer,
#endif
#if defined(HAVE_xnnpack)
    &xnnpack_peer,
#endif
    NULL,
};

const peer *const *racing_peers(void) {
    static const peer *const none[] = {NULL};
    return options.peers ? built : none;
}

void enter_gemm_peers(const gemm_problem *problem) {
    for (const peer *const *each = racing_peers(); *each; each++)
        if ((*each)->enter_gemm) (*each)->enter_gemm(problem);
}

void enter_window_peers(const window_problem *problem) {
    for (const peer *const *each = racing_peers(); *each; each++)
        if ((*each)->enter_window) (*each)->enter_window(problem);
}

void enter_dot_peers(const dot_problem *problem) {
    for (const peer *const *each = racing_peers(); *each; each++)
        if ((*each)->enter_dot) (*each)->enter_dot(problem);
}

void enter_sparse_peers(const sparse_problem *problem) {
    for (const peer *const *each = racing_peers(); *each; each++)
        if ((*each)->enter_sparse) (*each)->enter_sparse(problem);
}
