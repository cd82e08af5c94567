/* The buffers that runs compute in. They are kept from run to run, so a steady run allocates nothing. */
#ifndef PROVIDER_WORKSPACE_H
#define PROVIDER_WORKSPACE_H

#include <pthread.h>
#include <stddef.h>

/* Serves one run at a time. */
struct workspace;

/* All of a session's: as many as it has had runs at once. */
struct workspaces {
    pthread_mutex_t lock;
    struct workspace *idle;
};

/* NULL if memory is out. */
struct workspace *borrow_workspace(struct workspaces *all);
/* Takes back all its buffers, held or not. */
void return_workspace(struct workspaces *all, struct workspace *workspace);
void free_workspaces(struct workspaces *all);

/* The buffer lasts until end_step(), and after it for as long as it is held. */
struct buffer *take_buffer(struct workspace *workspace, size_t bytes);
void *buffer_data(struct buffer *buffer);
void end_step(struct workspace *workspace);

/* Both allow NULL. */
void hold_buffer(struct buffer *buffer);
void release_buffer(struct workspace *workspace, struct buffer *buffer);

#endif
