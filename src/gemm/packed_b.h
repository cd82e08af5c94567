/* A B that the caller has packed: a header, and then the values in one of these forms. Any kernel set can
 * multiply by any form. */
#ifndef HALFK_PACKED_B_H
#define HALFK_PACKED_B_H

#include "gemm.h"

#include <string.h>

enum packed_form {
    HALF_PANELS,
    HALF_COLUMNS, /* [n][k], for a narrow B */
    INT16_PANELS,
    PACKED_FORMS
};

enum { PACKED_HEADER_BYTES = CACHE_LINE };

struct packed_header {
    char form[16];
    uint64_t n, k, is_normwise;
};

/* A release that lays a form out differently must give it another name. */
static const char packed_form_names[PACKED_FORMS][16] = {"halfk k16 fp16", "halfk columns",
                                                         "halfk k16 int16"};

/* PACKED_FORMS if it is none. */
INLINE enum packed_form form_of(const void *packed) {
    enum packed_form form = 0;
    while (form < PACKED_FORMS && memcmp(packed, packed_form_names[form], sizeof packed_form_names[0]) != 0)
        form++;
    return form;
}

/* Whether vectors are better filled along m or k than along n. */
INLINE bool is_narrow(size_t n, size_t k) { return n <= 8 ? k > 8 : n <= 12 && k > 16 * n; }

#endif
