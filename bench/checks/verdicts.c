/* A race calls a result wrong if it is a few percent off, or is NaN, whoever computed it. */
#include "harness/options.h"
#include "harness/race.h"

#include <math.h>

enum { COUNT = 100 };

static double exact_element(const void *problem, size_t index) {
    (void)problem;
    return (double)index + 1;
}

static void do_nothing(void *context) { (void)context; }

/* Every `step`-th element of the result is multiplied by the factor. */
static void expect_verdict(contender_role role, double factor, size_t step, bool is_wrong) {
    float result[COUNT];
    for (size_t i = 0; i < COUNT; i++) result[i] = (float)(exact_element(NULL, i) * (i % step ? 1 : factor));
    enter((contender){.name = "trial",
                      .role = role,
                      .run = do_nothing,
                      .work = 1,
                      .expected = make_reference(COUNT, exact_element, NULL),
                      .result = result,
                      .result_type = HALFK_F32});
    const standing *verdict = race(&(size_t){0});
    if (verdict->wrong != is_wrong || (factor != 1) != (verdict->figures[RMS_ERROR] > 0))
        fail("a factor of %g in role %d has error %g, and passes as %s", factor, (int)role,
             verdict->figures[RMS_ERROR], verdict->wrong ? "wrong" : "right");
    release_row();
}

int main(int argc, char **argv) {
    parse_options(&(command){"verdicts", "Tests how races judge results.", "", 0, NULL}, argc, argv);
    static const contender_role roles[] = {SUBJECT, VARIANT, PEER};
    for (size_t i = 0; i < LENGTH(roles); i++) {
        expect_verdict(roles[i], 1, 1, false);
        expect_verdict(roles[i], 1.0005, 1, false);
        expect_verdict(roles[i], 1.01, 1, roles[i] != PEER);
        expect_verdict(roles[i], 1.1, 1, true);
        expect_verdict(roles[i], NAN, 1, true);
        expect_verdict(roles[i], NAN, COUNT, true);
        expect_verdict(roles[i], INFINITY, COUNT, true);
    }
    return 0;
}
