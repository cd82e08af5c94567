#include "harness/cold.h"
#include "xnnpack_operator.h"

static const char name[] = "XNNPACK";
static pthreadpool_t workers;

pthreadpool_t xnnpack_workers(void) {
    if (xnn_initialize(NULL) != xnn_status_success) fail("XNNPACK cannot start on this CPU");
    if (!workers && options.pool.threads > 1) workers = pthreadpool_create(options.pool.threads);
    return workers;
}

static void run(void *copies) {
    xnn_operator_t operation = *(const xnn_operator_t *)next_copy(copies);
    if (xnn_run_operator(operation, workers) != xnn_status_success) fail("XNNPACK failed");
}

static void destroy(void *operation) { xnn_delete_operator(operation); }

void enter_operation(contender entrant, xnn_operator_t operation, enum xnn_status status, void *output) {
    enter_operations(entrant, (xnn_operator_t *)duplicate((void *)&operation, sizeof(xnn_operator_t)), 1,
                     status, output);
}

void enter_operations(contender entrant, xnn_operator_t *copies, size_t count, enum xnn_status status,
                      void *output) {
    rotation turns = {.first = (const char *)copies, .stride = sizeof(xnn_operator_t), .count = count};
    for (size_t i = 0; i < count; i++)
        if (copies[i]) defer(destroy, copies[i]);
    if (status != xnn_status_success) {
        enter_unable(name, PEER, "no fp16 operator for this case on this CPU");
        return;
    }
    entrant.form = "f16";
    entrant.run = run;
    entrant.context = duplicate(&turns, sizeof turns);
    entrant.own_threads = workers != NULL;
    entrant.result = output;
    enter(entrant);
}

static const char *version(void) { return XNNPACK_VERSION; }

static const char *cap(const char *isa) {
    (void)isa;
    return "takes no cap; on x86 its fp16 needs AVX2 and uses no more";
}

const peer xnnpack_peer = {name, version, cap};
