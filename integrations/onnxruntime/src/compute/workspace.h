/* The buffers that a run computes in. They are kept from run to run, so a steady run allocates nothing. */
#ifndef PROVIDER_WORKSPACE_H
#define PROVIDER_WORKSPACE_H

#include "base/arena.h"

/* Sizes are powers of two, so a tensor that grows with each run keeps its buffer. The unused end of a large
 * one is never touched, and costs only address space. */
enum { SIZE_CLASSES = 48 };

struct buffer {
    void *data;
    size_t holders, size_class;
    struct buffer *next; /* among the spare ones of its size, or those taken in this step */
};

/* It starts zeroed, and serves one run at a time. */
struct workspace {
    struct arena arena;
    struct buffer *spare[SIZE_CLASSES]; /* the last one released comes first, as it may still be in cache */
    struct buffer *taken;
};

/* The buffer lasts until end_step(), and after it for as long as it is held. */
struct buffer *take_buffer(struct workspace *workspace, size_t bytes);
void end_step(struct workspace *workspace);

/* These allow NULL. */
void hold_buffer(struct buffer *buffer);
void release_buffer(struct workspace *workspace, struct buffer *buffer);
size_t capacity_of(const struct buffer *buffer);

#endif
