#include "compute/weights.h"

const char *identity_of(struct weights *weights, const struct value *value) {
    const struct constant *constant = weights_of(value);
    if (!constant) return "";
    return constant->identity ? constant->identity
                              : format_string(&weights->arena, "%p", (const void *)constant);
}

const struct packed *request_form(struct weights *weights, const char *key, size_t bytes, packer *pack,
                                  const struct node *node, const struct constant *source) {
    struct entry *entry = entry_for(&weights->forms, &weights->arena, key);
    if (entry->item) return entry->item;
    struct packed *packed = NEW(&weights->arena, struct packed, 1);
    *packed = (struct packed){.bytes = bytes, .pack = pack, .node = node, .older = weights->newest};
    if (source) packed->source = *source;
    return entry->item = weights->newest = packed;
}

void *share_bytes(struct weights *weights, const struct constant *constant, size_t bytes) {
    if (!constant->identity) return constant->tensor.data; /* it is the provider's own */
    const char *key = format_string(&weights->arena, "%zu bytes of %s", bytes, constant->identity);
    struct entry *entry = entry_for(&weights->forms, &weights->arena, key);
    if (!entry->item) entry->item = duplicate(&weights->arena, constant->tensor.data, bytes);
    return entry->item;
}

void free_weights(struct weights *weights) {
    for (const struct packed *packed = weights->newest; packed; packed = packed->older) {
        halfk_conv_destroy(packed->conv);
        halfk_rnn_destroy(packed->rnn);
    }
    free_arena(&weights->forms_data);
    free_arena(&weights->arena);
}
