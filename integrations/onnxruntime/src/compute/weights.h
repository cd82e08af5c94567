/* A session's constants. Each is held once in each form that is needed, however many nodes, partitions and
 * subgraphs read it. */
#ifndef PROVIDER_WEIGHTS_H
#define PROVIDER_WEIGHTS_H

#include "base/map.h"
#include "graph/graph.h"

/* Fills `packed` from its node's constants. It may run on any thread. */
typedef void packer(struct packed *packed, halfk_precision precision);

struct packed {
    void *data;
    size_t bytes;
    halfk_conv *conv;
    halfk_rnn *rnn;

    /* What it is made by, and of. */
    packer *pack; /* until it has run */
    const struct node *node;
    struct constant source; /* its largest constant, if any. The packer must read this copy. */
    bool is_postponed;
    struct packed *older;
};

/* It starts zeroed but for the precision. */
struct weights {
    halfk_precision precision;
    struct arena arena;
    struct arena forms_data; /* apart, so that none of its huge pages is touched before it is filled */
    struct map forms;
    struct packed *newest;
};

/* For a key: what stands for a value's weights. A NULL value is allowed. */
const char *identity_of(struct weights *weights, const struct value *value);

/* The form that the key names. If it is new, it gets that many bytes, and pack_weights() fills it. */
const struct packed *request_form(struct weights *weights, const char *key, size_t bytes, packer *pack,
                                  const struct node *node, const struct constant *source);

/* The original weights are freed only after all are compiled, so packing them then would hold them twice. The
 * first of these postpones the large ones that the model's files hold too, and the second reads those again.
 */
void pack_weights(struct weights *weights, size_t threads);
void pack_postponed_weights(struct weights *weights, size_t threads);

/* A copy of a constant's first bytes, which lasts as long as the session. */
void *share_bytes(struct weights *weights, const struct constant *constant, size_t bytes);

void free_weights(struct weights *weights);

#endif
