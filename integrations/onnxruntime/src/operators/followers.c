/* Turns the nodes that follow a product or a convolution into its epilogue, given this run's shapes. */
#include "operators/operators.h"

static bool is_row_of(const struct shape *row, const struct shape *whole) {
    return row->rank <= whole->rank && last_dim(row) == last_dim(whole) && count_of(row) == last_dim(whole);
}

static bool add_addend(struct run *run, const struct tensor *addend, unsigned takes,
                       const struct shape *leader, struct epilogue *epilogue) {
    if (takes & TAKES_BIAS && !exists(&epilogue->bias) && is_row_of(&addend->shape, &epilogue->shape) &&
        last_dim(&epilogue->shape) == last_dim(leader)) {
        epilogue->bias = dense(run, addend, addend->type);
        return true;
    }
    if (exists(&epilogue->residual) || !broadcasts_to(&addend->shape, &epilogue->shape) ||
        count_of(&addend->shape) != count_of(&epilogue->shape))
        return false;
    epilogue->residual = reshaped(run, addend, *leader);
    return true;
}

bool add_followers(struct run *run, const struct node *node, struct epilogue *epilogue) {
    struct shape leader = epilogue->shape;
    for (size_t i = 1; i < node->part_count; i++) {
        const struct node *follower = node->parts[i];
        if (follower->is_activation) {
            epilogue->activation = follower->activation;
        } else if (is(follower, "Reshape")) {
            epilogue->shape = reshape_target(run, follower, &epilogue->shape);
        } else {
            const struct tensor *addend =
                tensor_of(run, other_input(follower, node->parts[i - 1]->outputs[0]));
            if (!add_addend(run, addend, node->op->takes, &leader, epilogue)) return false;
        }
    }
    return true;
}
