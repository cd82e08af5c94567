/* A node as ONNX describes it. It is needed only until the node is parsed. */
#ifndef PROVIDER_ATTRIBUTES_H
#define PROVIDER_ATTRIBUTES_H

#include "graph/graph.h"

struct attribute {
    const char *name;
    struct tensor tensor; /* a number, a list of numbers, or a tensor */
    const char *text;     /* a string, or a list of them with commas between */
};

struct description {
    struct graph *graph;
    const char *type; /* with its domain in front, unless that is ONNX's own */
    int version;      /* the opset that last changed the operator */
    const struct attribute *attributes;
    size_t attribute_count;
};

/* If there is none, the tensor does not exist(). */
struct tensor tensor_attribute(const struct description *onnx, const char *name);
int64_t int_attribute(const struct description *onnx, const char *name, int64_t otherwise);
float float_attribute(const struct description *onnx, const char *name, float otherwise);

/* Its index among the choices, which end with NULL: 0 if there is no such attribute, or else UNKNOWN. */
int choice_attribute(const struct description *onnx, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
