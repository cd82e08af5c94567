/* Memory straight from the system, whose pages can be left unreadable. */
#ifndef HALFK_TESTS_PAGES_H
#define HALFK_TESTS_PAGES_H

#include <stdbool.h>
#include <stddef.h>

size_t page_size(void);

/* Unreadable pages, or NULL. They take no memory until they are opened and written. */
void *reserve_pages(size_t bytes);

/* Makes reserved pages readable and writable. They start as zeros. */
bool open_pages(void *first, size_t bytes);

void release_pages(void *reserved, size_t bytes);

#endif
