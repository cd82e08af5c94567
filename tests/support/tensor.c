#include "tensor.h"

#include "check.h"
#include "pages.h"

#include <string.h>

enum { POISON = 0xFF };

size_t type_size(halfk_type type) {
    if (type == HALFK_BOOL || type == HALFK_I8 || type == HALFK_U8) return 1;
    return type == HALFK_I64 ? 8 : type == HALFK_F32 || type == HALFK_I32 ? 4 : 2;
}

static char *page_floor(char *address) { return address - (uintptr_t)address % page_size(); }
static char *page_ceiling(char *address) { return page_floor(address + page_size() - 1); }

static char *row_end(const struct tensor *tensor, size_t row) {
    return (char *)tensor_row(tensor, row) + tensor_row_bytes(tensor);
}

static size_t gap_bytes(const struct tensor *tensor) {
    return (tensor->stride - tensor->columns) * tensor->element_size;
}

static void open_rows(const struct tensor *tensor, size_t first, size_t last) {
    char *begin = page_floor(tensor_row(tensor, first));
    size_t bytes = (size_t)(page_ceiling(row_end(tensor, last)) - begin);
    expect(open_pages(begin, bytes), "cannot open %zu bytes", bytes);
    memset(begin, POISON, bytes);
}

void tensor_map(struct tensor *tensor, enum placement placement) {
    if (tensor->rows == 0 || tensor->columns == 0) return;
    size_t page = page_size();
    size_t bytes = ((tensor->rows - 1) * tensor->stride + tensor->columns) * tensor->element_size;
    size_t offset = placement == MISALIGNED ? 3 * tensor->element_size : 0;
    size_t inner_bytes = (offset + bytes + page - 1) / page * page;
    if (placement == BEFORE_GUARD) offset = inner_bytes - bytes;

    tensor->mapped_bytes = inner_bytes + 2 * page;
    tensor->mapping = reserve_pages(tensor->mapped_bytes);
    expect(tensor->mapping, "cannot map %zu bytes", tensor->mapped_bytes);
    tensor->data = (char *)tensor->mapping + page + offset;

    if (gap_bytes(tensor) < page)
        open_rows(tensor, 0, tensor->rows - 1);
    else
        for (size_t row = 0; row < tensor->rows; row++) open_rows(tensor, row, row);
}

void tensor_unmap(struct tensor *tensor) {
    if (tensor->mapping) release_pages(tensor->mapping, tensor->mapped_bytes);
}

void tensor_set(const struct tensor *tensor, size_t row, size_t column, double value) {
    void *values = tensor_row(tensor, row);
    switch (tensor->type) {
    case HALFK_F16: ((halfk_f16 *)values)[column] = nearest_half(value); break;
    case HALFK_BF16: ((uint16_t *)values)[column] = nearest_bf16(value); break;
    case HALFK_F32: ((float *)values)[column] = (float)value; break;
    case HALFK_I16: ((int16_t *)values)[column] = (int16_t)value; break;
    case HALFK_I32: ((int32_t *)values)[column] = (int32_t)value; break;
    case HALFK_I64: ((int64_t *)values)[column] = (int64_t)value; break;
    case HALFK_BOOL: ((uint8_t *)values)[column] = value != 0; break;
    case HALFK_I8:
    case HALFK_U8: ((uint8_t *)values)[column] = (uint8_t)(int64_t)value; break;
    }
}

void expect_element(const struct tensor *tensor, size_t row, size_t column, struct interval allowed) {
    double value = tensor_get(tensor, row, column);
    expect(contains(allowed, value) || contains(rounded(allowed, tensor->type), value),
           "%s[%zu][%zu] is %.10g, outside [%.10g, %.10g]", tensor->name, row, column, value, allowed.low,
           allowed.high);
}

static bool is_poison(const char *begin, const char *end) {
    if (begin == end) return true;
    return (unsigned char)*begin == POISON && memcmp(begin, begin + 1, (size_t)(end - begin - 1)) == 0;
}

void expect_poison_intact(const struct tensor *tensor) {
    if (!tensor->data) return;
    bool rows_share_pages = gap_bytes(tensor) < page_size();
    for (size_t row = 0; row < tensor->rows; row++) {
        char *begin = tensor_row(tensor, row), *end = row_end(tensor, row);
        char *before = rows_share_pages && row > 0 ? begin : page_floor(begin);
        char *after =
            rows_share_pages && row + 1 < tensor->rows ? end + gap_bytes(tensor) : page_ceiling(end);
        expect(is_poison(before, begin), "memory before row %zu of %s was written", row, tensor->name);
        expect(is_poison(end, after), "memory after row %zu of %s was written", row, tensor->name);
    }
}
