/* What another library's worker threads need of the process: they do not survive a fork, or the unloading of
 * their code. */
#ifndef HALFK_PROCESS_H
#define HALFK_PROCESS_H

#include <stdbool.h>

/* Whether the process was forked since this library was loaded. */
bool halfk_is_forked_child(void);

/* Keeps the shared library that holds `function` loaded until the process ends. */
void halfk_keep_loaded(void (*function)(void));

#endif
