#include "program/session.h"

#include <stdlib.h>

void open_session(struct session *session, struct options options) {
    *session = (struct session){.options = options, .weights.precision = options.precision};
    pthread_mutex_init(&session->lock, NULL);
}

void close_session(struct session *session) {
    free_idle_frames(session);
    free_weights(&session->weights);
    free_arena(&session->arena);
    pthread_mutex_destroy(&session->lock);
}

static struct frame *take_idle_frame(struct session *session) {
    pthread_mutex_lock(&session->lock);
    struct frame *frame = session->idle;
    if (frame) session->idle = frame->next;
    pthread_mutex_unlock(&session->lock);
    return frame;
}

struct frame *borrow_frame(struct session *session) {
    struct frame *frame = take_idle_frame(session);
    return frame ? frame : calloc(1, sizeof *frame);
}

void return_frame(struct session *session, struct frame *frame) {
    pthread_mutex_lock(&session->lock);
    frame->next = session->idle;
    session->idle = frame;
    pthread_mutex_unlock(&session->lock);
}

void free_frame(struct frame *frame) {
    free_arena(&frame->workspace.arena);
    free(frame);
}

void free_idle_frames(struct session *session) {
    for (struct frame *frame; (frame = take_idle_frame(session));) free_frame(frame);
}
