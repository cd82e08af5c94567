/* What a loop over sparse blocks is compiled for: the fields are constants, where that pays. */
#ifndef HALFK_SPARSE_BLOCK_FORM_H
#define HALFK_SPARSE_BLOCK_FORM_H

#include "common.h"

struct block_form {
    size_t height, width;
    halfk_type type, x_type;
    bool scattered;
    size_t step; /* the blocks in one turn of the loop */
};

#endif
