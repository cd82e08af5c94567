/* The library's entry points, and the factory through which ONNX Runtime makes providers. */
#include <stdio.h>
#ifdef _WIN32
#include <windows.h>
#endif

#include "import/table.h"
#include "plugin/provider.h"

/* ONNX Runtime fixes these signatures, and most of their parameters mean nothing to a provider on the CPU. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static const char *get_name(const OrtEpFactory *factory) { return PROVIDER_NAME; }
static const char *get_vendor(const OrtEpFactory *factory) { return "halfk"; }
static uint32_t get_vendor_id(const OrtEpFactory *factory) { return 0; }
static const char *get_version(const OrtEpFactory *factory) { return halfk_version(); }
static bool is_stream_aware(const OrtEpFactory *factory) { return false; }
static void release_ep(OrtEpFactory *factory, OrtEp *ep) { release_provider(ep); }
static void release_allocator(OrtEpFactory *factory, OrtAllocator *allocator) {}

static OrtStatus *get_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                              size_t hardware_count, OrtEpDevice **devices, size_t capacity, size_t *count) {
    *count = 0;
    for (size_t i = 0; i < hardware_count && capacity; i++) {
        if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
        OrtStatus *status = ort->GetEpApi()->CreateEpDevice(factory, hardware[i], NULL, NULL, devices);
        *count = !status;
        return status;
    }
    return NULL;
}

static OrtStatus *create_ep(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                            const OrtKeyValuePairs *const *metadata, size_t count,
                            const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep) {
    return create_provider(session, logger, ep);
}

static OrtStatus *use_default_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory,
                                        const OrtKeyValuePairs *options, OrtAllocator **allocator) {
    *allocator = NULL;
    return NULL;
}

static OrtStatus *use_no_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
    *transfer = NULL;
    return NULL;
}

static OrtEpFactory the_factory = {
    .ort_version_supported = OLDEST_RUNTIME,
    .GetName = get_name,
    .GetVendor = get_vendor,
    .GetVendorId = get_vendor_id,
    .GetVersion = get_version,
    .GetSupportedDevices = get_devices,
    .CreateEp = create_ep,
    .ReleaseEp = release_ep,
    .CreateAllocator = use_default_allocator,
    .ReleaseAllocator = release_allocator,
    .CreateDataTransfer = use_no_transfer,
    .IsStreamAware = is_stream_aware,
};

EXPORT OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                                    OrtEpFactory **factories, size_t capacity, size_t *count);
EXPORT OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t capacity, size_t *count) {
    const OrtApi *api = base->GetApi(OLDEST_RUNTIME);
    if (!api) {
        char message[128];
        snprintf(message, sizeof message, "halfk needs ONNX Runtime 1.%d or later, but this is %s",
                 OLDEST_RUNTIME, base->GetVersionString());
        return base->GetApi(1)->CreateStatus(ORT_FAIL, message);
    }
    if (!ort) ort = api;
#ifdef _WIN32 /* as the linker's nodelete does on Linux */
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (const wchar_t *)&the_factory, &(HMODULE){0});
#endif
    *count = capacity > 0;
    if (capacity) factories[0] = &the_factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) { return NULL; }

/* NOLINTEND(misc-unused-parameters) */

/* For tests and tools: the name of each operator in the table, and then NULL. */
EXPORT const char *halfk_provider_operator(size_t i);

const char *halfk_provider_operator(size_t i) {
    for (const struct family *family = families; family->name; family++)
        for (const struct onnx_operator *row = family->operators; row->type; row++)
            if (i-- == 0) return row->type;
    return NULL;
}
