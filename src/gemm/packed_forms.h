/* A B that the caller has packed: a header, its values in one of several forms, and then any scales and
 * lifts. Any kernel set can multiply by any form. */
#ifndef HALFK_GEMM_PACKED_FORMS_H
#define HALFK_GEMM_PACKED_FORMS_H

#include "balance.h"

#include <string.h>

enum { PACKED_HEADER_BYTES = CACHE_LINE, FORM_NAME_BYTES = 16 };

struct packed_header {
    char form[FORM_NAME_BYTES];
    uint64_t n, k, is_normwise;
    uint64_t scales, lifts; /* where they are, in bytes from the header; 0: there are none */
};

/* A B that is being packed. */
struct packing {
    struct target target;
    halfk_precision precision;
    size_t n, k;
    halfk_matrix b; /* with its ld set */
    /* In normwise precision. Its room is where the values will be, so that packing allocates nothing. */
    struct balance balance;
    char *values, *scales, *lifts;
};

struct packed_form {
    char name[FORM_NAME_BYTES]; /* a release that lays a form out differently must give it another */
    /* The methods that read it are those that take this, and have no unwanted trait. */
    enum b_form b_form;
    unsigned unwanted;
    halfk_type type;
    size_t (*line_bytes)(size_t k); /* of a panel, or in B_COLUMNS of a column */
    /* Writes the values, or returns false if the form does not suit this B. */
    bool (*pack)(const struct packed_form *form, struct packing *packing);
};

/* The first that suits a B takes it. The last suits them all, and an entry with no name follows it. */
extern const struct packed_form halfk_packed_forms[];

/* The most that a panel's values and scales take, in any form that the precision may have. Scales follow a
 * form's halves. */
size_t halfk_packed_panel_bytes(halfk_precision precision, size_t k);

/* NULL if it is none. */
INLINE const struct packed_form *form_of(const void *packed) {
    for (const struct packed_form *form = halfk_packed_forms; form->pack; form++)
        if (memcmp(packed, form->name, sizeof form->name) == 0) return form;
    return NULL;
}

INLINE struct packed_header header_of(const void *packed) {
    struct packed_header header;
    memcpy(&header, packed, sizeof header);
    return header;
}

/* Whether B is for dot products. From a panel's columns on, integers are faster. */
INLINE bool suits_columns(halfk_precision precision, size_t n, size_t k) {
    return is_narrow(n, k) && (precision != HALFK_NORMWISE || n < PANEL);
}

#endif
