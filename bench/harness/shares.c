#include "shares.h"
#include "options.h"

#include <math.h>
#include <time.h>

static double overlapped;

double overlapped_seconds(void) { return overlapped; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Tasks claim work as they go, so the first takes all that is not set aside for another. That makes this a
 * lower bound, unless there are as many tasks as tiles. */
static void run_one_by_one(const halfk_threadpool *pool, size_t count, void (*task)(void *argument, size_t i),
                           void *argument) {
    (void)pool;
    double start = now(), last = start, slowest = 0;
    for (size_t i = 0; i < count; i++) {
        task(argument, i);
        double end = now();
        slowest = fmax(slowest, end - last);
        last = end;
    }
    overlapped += last - start - slowest;
}

static void run_part(void *subject, size_t part) {
    const contender *c = subject;
    options.pool = (halfk_threadpool){.threads = options.shares, .part = part};
    c->run(c->context);
}

static void run_parts(void *subject) {
    const halfk_threadpool usual = options.pool;
    run_one_by_one(NULL, options.shares, run_part, subject);
    options.pool = usual;
}

static void run_tasks(void *subject) {
    const contender *c = subject;
    const halfk_threadpool usual = options.pool;
    options.pool = (halfk_threadpool){.threads = options.shares, .parallel_for = run_one_by_one};
    c->run(c->context);
    options.pool = usual;
}

void enter_shares(contender subject) {
    contender entrant = {.role = VARIANT,
                         .context = duplicate(&subject, sizeof subject),
                         .isa = subject.isa,
                         .work = subject.work};
    entrant.name = text("slowest of %zu parts", options.shares);
    entrant.run = run_parts;
    enter(entrant);
    entrant.name = text("slowest of %zu tasks", options.shares);
    entrant.run = run_tasks;
    enter(entrant);
}
