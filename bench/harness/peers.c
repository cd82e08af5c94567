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

static const char *caps[LENGTH(built)];

void cap_peers(void) {
    for (size_t i = 0; options.is_capped && options.peers && built[i]; i++)
        caps[i] = built[i]->cap(options.isa);
}

const char *peer_description(size_t index) {
    const char *version = built[index]->version();
    return caps[index] ? text("%s (%s)", version, caps[index]) : version;
}
