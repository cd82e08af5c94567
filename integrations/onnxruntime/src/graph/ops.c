#include "graph/ops.h"

#include <math.h>

enum { VIEW = MOVES | GIVES_SHAPE | ANY_TYPE, PRODUCT = MULTIPLIES | ROUNDS_WELL };

static const unsigned traits[OP_COUNT] = {
    [OP_IDENTITY] = VIEW,
    [OP_RESHAPE] = VIEW,
    [OP_FLATTEN] = VIEW,
    [OP_SQUEEZE] = VIEW,
    [OP_UNSQUEEZE] = VIEW,
    [OP_TRANSPOSE] = VIEW,
    [OP_EXPAND] = VIEW,
    [OP_SLICE] = VIEW,
    [OP_SPLIT] = VIEW,
    [OP_SHAPE] = ANY_TYPE,
    [OP_RANGE] = ANY_TYPE,
    [OP_CAST] = GIVES_SHAPE | ANY_TYPE,
    [OP_CONCAT] = MOVES | GIVES_SHAPE | ANY_TYPE,
    [OP_GATHER] = MOVES | ANY_TYPE,
    [OP_GATHER_ELEMENTS] = MOVES | ANY_TYPE,
    [OP_TILE] = MOVES | ANY_TYPE,
    [OP_DEPTH_TO_SPACE] = MOVES,
    [OP_PAD] = MOVES | ANY_TYPE,
    [OP_ELEMENTWISE] = GIVES_SHAPE | ANY_TYPE,
    [OP_WHERE] = MOVES | GIVES_SHAPE | ANY_TYPE,
    [OP_MOD] = ANY_TYPE,
    [OP_MATMUL] = PRODUCT | HAS_WEIGHTS | GIVES_SHAPE,
    [OP_CONV] = PRODUCT | HAS_WEIGHTS | GIVES_SHAPE,
    [OP_CONV_TRANSPOSE] = PRODUCT | HAS_WEIGHTS,
    [OP_RECURRENT] = MULTIPLIES | HAS_WEIGHTS,
    [OP_POOL] = ROUNDS_WELL,
    [OP_REDUCE] = GIVES_SHAPE,
    [OP_SOFTMAX] = ROUNDS_WELL | GIVES_SHAPE,
    [OP_NORM] = ROUNDS_WELL,
    [OP_GROUP_NORM] = ROUNDS_WELL,
    [OP_FUSED_ATTENTION] = PRODUCT,
    [OP_ONNX_ATTENTION] = PRODUCT,
    [OP_PROJECTING_ATTENTION] = PRODUCT | HAS_WEIGHTS,
    [OP_MULTI_HEAD_ATTENTION] = PRODUCT,
    [OP_GROUP_QUERY_ATTENTION] = PRODUCT,
};

bool has_trait(enum op op, enum trait trait) { return traits[op] & trait; }

halfk_activation clip_between(float low, float high) {
    high = fminf(high, INFINITY);
    return (halfk_activation){HALFK_CLIP, fminf(fmaxf(low, -INFINITY), high), high};
}
