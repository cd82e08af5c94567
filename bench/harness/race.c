#include "race.h"
#include "options.h"
#include "shares.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_CONTENDERS = 300, FEW_ROUNDS = 3, HEATS = 2, FINALISTS = 3 };

static const double peer_tolerance = 0.03;    /* thousands of terms summed in fp16 reach 0.01 */
static const double long_call_seconds = 0.02; /* beside such a call, filling the caches takes no time */
static const double settling_seconds = 0.03;

typedef struct {
    contender entrant;
    double error;
    size_t calls;   /* in one turn */
    double seconds; /* of one call: a first estimate, and after the rounds their median */
    double samples[MOST_ROUNDS];
    size_t rounds; /* that it runs in, from the first */
} lane;

static lane lanes[MOST_CONTENDERS];
static size_t lane_count;

void enter(contender entrant) {
    if (options.survey && entrant.role == YARDSTICK) return;
    if (options.sweep && entrant.role != SUBJECT) return;
    if (lane_count == MOST_CONTENDERS) fail("a row has more than %d contenders", MOST_CONTENDERS);
    lanes[lane_count++] = (lane){.entrant = entrant, .error = NAN, .seconds = INFINITY};
    if (options.shares > 0 && entrant.role == SUBJECT && entrant.run) enter_shares(entrant);
}

void make_step(const char *name) {
    lanes[lane_count - 1].entrant.name = name;
    lanes[lane_count - 1].entrant.role = STEP;
}

void enter_unable(const char *name, contender_role role, const char *why) {
    enter((contender){.name = name, .role = role, .form = text("cannot run: %s", why)});
}

static bool is_wrong(const lane *l) {
    const contender *c = &l->entrant;
    double usual = c->role == PEER ? peer_tolerance : tolerance_of(options.precision);
    return c->expected && !options.sweep && !(l->error <= (c->tolerance > 0 ? c->tolerance : usual));
}

/* The fastest form of that name, preferring those that are right; or NULL. */
static const lane *best_form(const char *name) {
    const lane *best = NULL;
    for (const lane *l = lanes; name && l < lanes + lane_count; l++) {
        if (strcmp(l->entrant.name, name) != 0) continue;
        if (!best || (is_wrong(l) == is_wrong(best) ? l->seconds < best->seconds : is_wrong(best))) best = l;
    }
    return best;
}

bool has_entered(const char *name) { return best_form(name) != NULL; }

/* ---- Timing ---- */

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Idle workers spin for a while before they sleep, and would take the cores from another pool's. */
static void wait_for_workers_to_sleep(void) {
    const struct timespec pause = {.tv_nsec = 10000000};
    for (int tries = 0; tries < 50; tries++) {
        double before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        nanosleep(&pause, NULL);
        if (read_clock(CLOCK_PROCESS_CPUTIME_ID) - before < 1e-3) return;
    }
}

static void begin_turn(const contender *c) {
    static bool last_had_own_threads;
    require_ok(halfk_set_max_isa(c->isa ? c->isa : options.isa));
    if (c->own_threads == last_had_own_threads) return;
    last_had_own_threads = c->own_threads;
    wait_for_workers_to_sleep();
    /* Workers that have just woken may share a core until the system spreads them out. */
    double start = read_clock(CLOCK_MONOTONIC);
    while (read_clock(CLOCK_MONOTONIC) - start < settling_seconds) c->run(c->context);
}

static double seconds_per_call(const contender *c, size_t calls) {
    double start = read_clock(CLOCK_MONOTONIC) - overlapped_seconds();
    for (size_t i = 0; i < calls; i++) c->run(c->context);
    return (read_clock(CLOCK_MONOTONIC) - overlapped_seconds() - start) / (double)calls;
}

static void check_and_calibrate(lane *l) {
    const contender *c = &l->entrant;
    begin_turn(c);
    l->seconds = seconds_per_call(c, 1);
    if (c->fetch) c->fetch(c->context);
    if (c->expected && !options.sweep)
        l->error =
            relative_error(c->expected, c->result, c->result_type, lanes->entrant.result_type == HALFK_F16);

    /* A long call needs no second try to show that it is hopeless, and no third. */
    bool is_hopeless = l->seconds > long_call_seconds && l->seconds > 8 * best_form(c->name)->seconds;
    for (size_t calls = 1, tries = is_hopeless ? 0 : 3; tries > 0;) {
        double seconds = seconds_per_call(c, calls);
        l->seconds = fmin(l->seconds, seconds);
        if (seconds > options.turn_seconds && l->seconds > 4 * best_form(c->name)->seconds) break;
        if ((double)calls * seconds < options.turn_seconds / 4)
            calls *= 2;
        else
            tries = seconds > long_call_seconds / 4 ? 0 : tries - 1;
    }
    l->calls = (size_t)ceil(options.turn_seconds / l->seconds);
}

/* A peer that another is far ahead of decides no comparison, so it needs no exact figure. */
static bool trails_other_peers(const lane *l) {
    for (const lane *rival = lanes; l->entrant.role == PEER && rival < lanes + lane_count; rival++)
        if (rival->entrant.role == PEER && !is_wrong(rival) &&
            (l->entrant.generic_code || !rival->entrant.generic_code) && 2 * rival->seconds < l->seconds)
            return true;
    return false;
}

static double take_turn(const lane *l) {
    begin_turn(&l->entrant);
    /* The last contender has had the caches and the branch predictors. L3 takes several passes to settle. */
    if (l->seconds < long_call_seconds) {
        double most_passes = options.survey || trails_other_peers(l) ? 1 : options.sweep ? 2 : 8;
        size_t passes = (size_t)fmin(most_passes, 1 + long_call_seconds / l->seconds);
        seconds_per_call(&l->entrant, passes + l->calls / 4);
    }
    return seconds_per_call(&l->entrant, l->calls);
}

/* ---- Figures ---- */

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(const double *samples, size_t count) {
    double *sorted = duplicate(samples, count * sizeof *samples);
    qsort(sorted, count, sizeof *sorted, ascending);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

/* Calls of `a` in the time of one call of `b`. Pairing the samples by round cancels slow drift. */
static double call_ratio(const lane *a, const lane *b) {
    double ratios[MOST_ROUNDS];
    size_t rounds = a->rounds < b->rounds ? a->rounds : b->rounds;
    for (size_t round = 0; round < rounds; round++) ratios[round] = b->samples[round] / a->samples[round];
    return rounds ? median(ratios, rounds) : NAN;
}

static double speed_ratio(const lane *a, const lane *b) {
    return call_ratio(a, b) * a->entrant.work / b->entrant.work;
}

static void compare_with_larger_steps(const lane *step, standing *result) {
    for (const lane *larger = step + 1; larger < lanes + lane_count; larger++) {
        double ratio = call_ratio(step, larger);
        if (ratio >= result->figures[RELATIVE_SPEED]) continue;
        result->figures[RELATIVE_SPEED] = ratio;
        result->fastest_larger = larger->entrant.name;
    }
}

static standing stand(const lane *l) {
    const contender *c = &l->entrant;
    standing result = {.entrant = *c, .wrong = is_wrong(l)};
    double *figures = result.figures;
    for (int i = 0; i < FIGURE_COUNT; i++) figures[i] = NAN;
    if (l->rounds == 0) return result;

    const lane *subject = lanes, *peak = best_form(c->peak), *memory = best_form(c->memory);
    figures[SECONDS] = l->seconds;
    figures[RMS_ERROR] = l->error;
    if (c->work > 0) figures[GFLOPS] = c->work / l->seconds / 1e9;
    if (c->work > 0) figures[NS_PER_BLOCK] = l->seconds * 1e9 / c->work;
    if (c->bytes > 0) figures[GBPS] = c->bytes / l->seconds / 1e9;
    if (peak) figures[PEAK_SHARE] = speed_ratio(l, peak);
    if (memory) figures[MEMORY_SHARE] = call_ratio(l, memory) * c->bytes / memory->entrant.bytes;
    if (c->role == VARIANT) figures[RELATIVE_SPEED] = speed_ratio(l, subject);
    if (c->role == STEP) compare_with_larger_steps(l, &result);
    if (c->role == PEER) figures[HALFK_OVER_PEER] = speed_ratio(subject, l);
    return result;
}

/* A form that is far behind another of its name sits out. */
static size_t rounds_for(const lane *l) {
    double far = options.survey ? 1.5 : 2;
    if (!(l->seconds < far * best_form(l->entrant.name)->seconds)) return 0;
    return trails_other_peers(l) && options.rounds > FEW_ROUNDS ? FEW_ROUNDS : options.rounds;
}

static double best_time(const lane *l) {
    double best = l->seconds;
    for (size_t round = 0; round < HEATS && round < l->rounds; round++) best = fmin(best, l->samples[round]);
    return best;
}

/* After the first rounds, only the fastest few forms of each name go on. */
static void retire_slower_forms(void) {
    for (lane *l = lanes; l < lanes + lane_count; l++) {
        size_t faster = 0;
        for (const lane *rival = lanes; l->rounds > 0 && rival < lanes + lane_count; rival++)
            faster += rival->rounds > 0 && strcmp(rival->entrant.name, l->entrant.name) == 0 &&
                      best_time(rival) < best_time(l);
        if (faster >= FINALISTS) l->rounds = 0;
    }
}

standing *race(size_t *count) {
    lane *end = lanes + lane_count;
    for (lane *l = lanes; l < end; l++)
        if (l->entrant.run) check_and_calibrate(l);
    for (lane *l = lanes; l < end; l++) l->rounds = rounds_for(l);

    for (size_t round = 0; round < options.rounds; round++) {
        if (round == HEATS) retire_slower_forms();
        for (lane *l = lanes; l < end; l++)
            if (round < l->rounds) l->samples[round] = take_turn(l);
    }
    for (lane *l = lanes; l < end; l++) l->seconds = l->rounds ? median(l->samples, l->rounds) : INFINITY;
    require_ok(halfk_set_max_isa(options.isa));

    standing *standings = allocate(lane_count, sizeof *standings);
    *count = 0;
    for (const lane *l = lanes; l < end; l++)
        if (l == best_form(l->entrant.name)) standings[(*count)++] = stand(l);
    lane_count = 0;
    return standings;
}
