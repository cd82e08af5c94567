#include "plugin/provider.h"

#include <stdlib.h>
#include <string.h>

/* ONNX Runtime files a provider's options under its name in lower case. */
static const char PREFIX[] = "ep.halfkexecutionprovider.";

struct configuration {
    OrtKeyValuePairs *entries;
    struct options options;
};

static bool is_on(const OrtKeyValuePairs *entries, const char *key) {
    const char *text = ort->GetKeyValue(entries, key);
    return text && strcmp(text, "1") == 0;
}

static void read_options(void *argument) {
    struct configuration *c = argument;
    const char *const *keys, *const *values;
    size_t count;
    ort->GetKeyValuePairs(c->entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        if (strncmp(keys[i], PREFIX, strlen(PREFIX)) == 0)
            set_option(&c->options, keys[i] + strlen(PREFIX), values[i]);
    c->options.take_all |= is_on(c->entries, "session.disable_cpu_ep_fallback");
}

/* ONNX Runtime can set a run's terminate flag, but has no call that reads it. This finds the byte that is
 * set. */
static size_t find_terminate_flag(void) {
    enum { SEARCHED = 48 }; /* the options hold two strings and a table, and are longer than this */
    OrtRunOptions *options;
    if (!succeeds(ort->CreateRunOptions(&options))) return SIZE_MAX;
    const unsigned char *bytes = (const unsigned char *)options;
    unsigned char before[SEARCHED];
    memcpy(before, bytes, sizeof before);
    ort->ReleaseStatus(ort->RunOptionsSetTerminate(options));
    size_t offset = 0;
    while (offset < SEARCHED && !(before[offset] == 0 && bytes[offset] == 1)) offset++;
    ort->ReleaseRunOptions(options);
    return offset < SEARCHED ? offset : SIZE_MAX;
}

static const char *get_name(const OrtEp *ep) {
    (void)ep;
    return PROVIDER_NAME;
}

/* They are in the session's arena. */
static void release_partitions(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count) {
    (void)ep, (void)infos, (void)count;
}

static _Thread_local _Atomic int64_t *next_timer;

void halfk_provider_set_timer(_Atomic int64_t *timer) { next_timer = timer; }

OrtStatus *create_provider(const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep) {
    struct configuration c = {.options = default_options()};
    OrtStatus *status = ort->GetSessionOptionsConfigEntries(session, &c.entries);
    if (status) return status;
    status = status_of(guard(read_options, &c));
    bool saves_compiled_model = is_on(c.entries, "ep.context_enable");
    ort->ReleaseKeyValuePairs(c.entries);
    if (status) return status;

    struct provider *provider = malloc(sizeof *provider);
    if (!provider) return status_of("out of memory");
    *provider = (struct provider){
        .ep = {.ort_version_supported = OLDEST_RUNTIME,
               .GetName = get_name,
               .GetCapability = claim_nodes,
               .Compile = compile_partitions,
               .ReleaseNodeComputeInfos = release_partitions,
               .OnRunStart = start_run,
               .OnRunEnd = end_run},
        .logger = logger_for(logger),
        .saves_compiled_model = saves_compiled_model,
        .terminate_offset = find_terminate_flag(),
        .timer = next_timer,
    };
    open_session(&provider->session, c.options);
    status = ort->CloneSessionOptions(session, &provider->settings);
    if (status)
        release_provider(&provider->ep);
    else
        *ep = &provider->ep;
    return status;
}

void release_provider(OrtEp *ep) {
    struct provider *provider = (struct provider *)ep;
    ort->ReleaseSessionOptions(provider->settings);
    close_session(&provider->session);
    free(provider);
}
