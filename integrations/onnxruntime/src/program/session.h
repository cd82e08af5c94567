/* What all of a model's partitions share. */
#ifndef PROVIDER_SESSION_H
#define PROVIDER_SESSION_H

#include <pthread.h>

#include "base/options.h"
#include "compute/run.h"
#include "compute/weights.h"

/* The memory of one run at a time. */
struct frame {
    struct workspace workspace;
    struct slot **slots; /* for each plan that has run in it */
    struct frame *next;
};

struct session {
    struct options options;
    struct arena arena; /* of graphs and plans */
    struct weights weights;
    size_t plan_count; /* it does not change once a plan has run */
    pthread_mutex_t lock;
    struct frame *idle; /* as many as it has had runs at once */
};

void open_session(struct session *session, struct options options);
void close_session(struct session *session);

/* NULL if memory is out. */
struct frame *borrow_frame(struct session *session);
void return_frame(struct session *session, struct frame *frame);
void free_frame(struct frame *frame);
void free_idle_frames(struct session *session);

#endif
