#ifndef PROVIDER_MODEL_FILE_H
#define PROVIDER_MODEL_FILE_H

#include "base/file.h"
#include "base/map.h"

/* The file_place of each initializer's raw data in an ONNX file's main graph, by name. It is only a hint: the
 * file may be of another format, and the tensor may have been changed since it was read. */
struct map find_initializers(struct arena *arena, const char *path);

#endif
