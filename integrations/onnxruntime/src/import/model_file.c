#include "import/model_file.h"

#include "base/system.h"

/* The numbers of the protocol buffers' fields. */
enum { MODEL_GRAPH = 7, GRAPH_INITIALIZER = 5, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9 };

/* A part of the file that is still to be read. */
struct span {
    FILE *file;
    uint64_t start, end;
};

static bool read_varint(struct span *span, uint64_t *number) {
    *number = 0;
    for (unsigned shift = 0; shift < 64 && span->start < span->end; shift += 7) {
        int byte = getc(span->file);
        if (byte == EOF) break;
        span->start++;
        *number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return true;
    }
    return false;
}

/* Finds the message's next field with that number, which is of bytes. */
static bool find_field(struct span *message, uint64_t number, struct span *field) {
    enum { VARINT = 0, BYTES = 2 };
    uint64_t key, item;
    while (fseeko(message->file, (off_t)message->start, SEEK_SET) == 0 && read_varint(message, &key) &&
           read_varint(message, &item)) {
        if (key % 8 == VARINT) continue;
        if (key % 8 != BYTES || item > message->end - message->start) break;
        *field = (struct span){message->file, message->start, message->start + item};
        message->start += item;
        if (key / 8 == number) return true;
    }
    return false;
}

static void note_initializer(struct map *places, struct arena *arena, const char *path, struct span tensor) {
    struct span rest = tensor, name, data;
    char text[512] = {0};
    if (!find_field(&tensor, TENSOR_RAW_DATA, &data) || !find_field(&rest, TENSOR_NAME, &name) ||
        name.end - name.start >= sizeof text ||
        fread(text, (size_t)(name.end - name.start), 1, name.file) != 1)
        return;
    entry_for(places, arena, text)->item =
        duplicate(arena, &(struct file_place){path, data.start}, sizeof(struct file_place));
}

struct map find_initializers(struct arena *arena, const char *path) {
    struct map places = {0};
    FILE *file = open_regular_file(path);
    if (!file) return places;
    struct span model = {file, 0, fseeko(file, 0, SEEK_END) == 0 ? (uint64_t)ftello(file) : 0}, graph, tensor;
    if (find_field(&model, MODEL_GRAPH, &graph))
        while (find_field(&graph, GRAPH_INITIALIZER, &tensor)) note_initializer(&places, arena, path, tensor);
    fclose(file);
    return places;
}
