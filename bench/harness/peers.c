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
