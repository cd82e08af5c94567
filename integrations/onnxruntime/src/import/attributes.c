#include "import/attributes.h"

#include <string.h>

static struct attribute find_attribute(const struct description *onnx, const char *name) {
    for (size_t i = 0; i < onnx->attribute_count; i++)
        if (strcmp(onnx->attributes[i].name, name) == 0) return onnx->attributes[i];
    return (struct attribute){0};
}

struct tensor tensor_attribute(const struct description *onnx, const char *name) {
    return find_attribute(onnx, name).tensor;
}

int64_t int_attribute(const struct description *onnx, const char *name, int64_t otherwise) {
    struct tensor given = tensor_attribute(onnx, name);
    return length_of(&given) && !is_float(given.type) ? integer_at(&given, 0) : otherwise;
}

float float_attribute(const struct description *onnx, const char *name, float otherwise) {
    struct tensor given = tensor_attribute(onnx, name);
    return length_of(&given) ? float_at(&given, 0) : otherwise;
}

int choice_attribute(const struct description *onnx, const char *name, const char *const *choices) {
    const char *text = find_attribute(onnx, name).text;
    for (int i = 0; choices[i]; i++)
        if (!text || !*text || strcmp(text, choices[i]) == 0) return i;
    return UNKNOWN;
}
