#include "vector/calls.h"

#include <halfk/mlas.h>
#include <string.h>

bool MlasFp16AccelerationSupported(void) { return strcmp(halfk_isa(), "scalar") != 0; }

void MlasConvertHalfToFloatBuffer(const MLAS_FP16 *Source, float *Destination, size_t Count) {
    static const char *const names[] = {__func__, "Source", "Destination"};
    halfk_run_conversion(names, HALFK_F16, Source, Destination, Count);
}

void MlasConvertFloatToHalfBuffer(const float *Source, MLAS_FP16 *Destination, size_t Count) {
    static const char *const names[] = {__func__, "Source", "Destination"};
    halfk_run_conversion(names, HALFK_F32, Source, Destination, Count);
}
