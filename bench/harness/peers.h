/* Other libraries, as contenders. Each gets its weights packed its own way ahead of time, is timed on its
 * execute call alone, and enters every form that might be its fastest. The file peers/PEER_FAMILY.c enters
 * one peer for one family, and is built only with that peer. It includes the case, never the other way round.
 */
#ifndef BENCH_PEERS_H
#define BENCH_PEERS_H

#include "options.h"
#include "race.h"

typedef struct {
    const char *name;
    const char *(*version)(void);
    /* Keeps it to the instructions of that kernel set of halfk's, as far as it can be, and says how far. */
    const char *(*cap)(const char *isa);
} peer;

extern const peer onednn_peer, mkl_peer, xnnpack_peer;

/* Those in this build, or none without --peers. Ended by NULL. */
const peer *const *racing_peers(void);

/* Caps them as halfk is capped. It must come before their first use. */
void cap_peers(void);

/* The version of racing_peers()[index], and its cap. */
const char *peer_description(size_t index);

/* Enters a form of MKL's, marked as generic code on a CPU that is not Intel's. */
void enter_mkl(contender entrant);

/* WITH_ONEDNN(enter_onednn_gemm(problem)) makes the call if that peer is racing, and links without it. */
#define WITH_BUILT_PEER(call) (options.peers ? (call) : (void)0)
#define WITH_ABSENT_PEER(call) (0 ? (call) : (void)0)

#if defined(HAVE_onednn)
#define WITH_ONEDNN WITH_BUILT_PEER
#else
#define WITH_ONEDNN WITH_ABSENT_PEER
#endif

#if defined(HAVE_mkl)
#define WITH_MKL WITH_BUILT_PEER
#else
#define WITH_MKL WITH_ABSENT_PEER
#endif

#if defined(HAVE_xnnpack)
#define WITH_XNNPACK WITH_BUILT_PEER
#else
#define WITH_XNNPACK WITH_ABSENT_PEER
#endif

#endif
