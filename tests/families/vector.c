#include "problems/vector.h"
#include "problems/family.h"

static struct problem *small_sample(size_t *index, struct setting setting) {
    if (among(index, VECTOR_OPERATIONS)) return vector_problem((enum vector_operation) * index, 301, setting);
    return NULL;
}

static void check_vectors(struct source *source) {
    enum vector_operation operation = (enum vector_operation)draw_below(source, VECTOR_OPERATIONS);
    size_t count = draw_size_or_zero(source, 1100);
    check_valid_and_broken(vector_problem(operation, count, draw_setting(source, false)), source);
}

FAMILY(vectors, .small_sample = small_sample, .check_drawn_case = check_vectors, .drawn_cases = 300)
