#include "plugin/ort.h"

#include <stdio.h>
#ifdef _WIN32
#include <windows.h>
#endif

const OrtApi *ort;

void check_ort(OrtStatus *status) {
    if (!status) return;
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    fail("%s", message);
}

bool succeeds(OrtStatus *status) {
    ort->ReleaseStatus(status);
    return !status;
}

OrtStatus *status_of(const char *failure) {
    if (!failure) return NULL;
    char message[MESSAGE_SIZE + 8];
    snprintf(message, sizeof message, "halfk: %s", failure);
    return ort->CreateStatus(ORT_FAIL, message);
}

const char *path_from_ort(struct arena *arena, const ORTCHAR_T *path) {
#ifdef _WIN32
    int size = WideCharToMultiByte(CP_UTF8, 0, path, -1, NULL, 0, NULL, NULL);
    char *text = NEW(arena, char, (size_t)size + 1);
    WideCharToMultiByte(CP_UTF8, 0, path, -1, text, size, NULL, NULL);
    for (char *backslash; (backslash = strchr(text, '\\'));) *backslash = '/';
    return text;
#else
    return format_string(arena, "%s", path);
#endif
}

enum type from_onnx(ONNXTensorElementDataType type) {
    switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return TYPE_F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return TYPE_F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return TYPE_I32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return TYPE_I64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return TYPE_U8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return TYPE_BOOL;
    default: return TYPE_NONE;
    }
}

struct tensor from_ort(const OrtValue *value) {
    ONNXTensorElementDataType type;
    const int64_t *dims;
    const void *data;
    size_t rank;
    check_ort(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
    check_ort(ort->GetTensorData(value, &data));
    struct shape shape = {0};
    for (size_t axis = 0; axis < rank; axis++) append_dim(&shape, (size_t)dims[axis]);
    return contiguous((void *)data, from_onnx(type), shape);
}

static void write_line(const void *logger, enum log_level level, const char *line) {
    OrtLoggingLevel severity = level == LOG_INFO ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_VERBOSE;
    ort->ReleaseStatus(ort->Logger_LogMessage(logger, severity, line, ORT_TSTR("halfk"), 0, "provider"));
}

struct logger logger_for(const OrtLogger *logger) {
    OrtLoggingLevel lowest = ORT_LOGGING_LEVEL_FATAL;
    ort->ReleaseStatus(ort->Logger_GetLoggingSeverityLevel(logger, &lowest));
    enum log_level level = lowest == ORT_LOGGING_LEVEL_VERBOSE ? LOG_VERBOSE
                           : lowest == ORT_LOGGING_LEVEL_INFO  ? LOG_INFO
                                                               : LOG_NOTHING;
    return (struct logger){level, write_line, logger};
}
