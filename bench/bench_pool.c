#include "cases/window.h"

static const window_layer suite[] = {
    {MAX_POOL, "112x112x64", "3x3", "2"},
    {MAX_POOL, "56x56x128", "2x2", "2"},
    {AVERAGE_POOL, "28x28x256", "3x3", "1"},
    {AVERAGE_POOL, "7x7x2048", "global", "1"},
};

int main(int argc, char **argv) {
    window_layer custom = {.kind = MAX_POOL};
    const char *average = NULL;
    const flag flags[] = {
        {"average", NULL, "average the shapes, in place of taking the maximum", &average},
        {"window", "HxW", "the shapes' window (3x3), padded by half of itself; or global", &custom.window},
        {"stride", "N", "the shapes' stride (1)", &custom.stride},
        {0},
    };
    const command accepted = {
        "bench_pool",
        "Times max and average pooling of one NHWC image, beside a plain copy of as many bytes. At 3x3 it "
        "also\n"
        "times MlasNhwcMaxPool or MlasNhwcAvgPool, on one thread. Without shapes, it runs a suite of layers.",
        "HxWxC", 3, flags};
    parse_options(&accepted, argc, argv);
    if (average && !options.shapes[0]) fail("--average needs a shape");
    if (average) custom.kind = AVERAGE_POOL;
    return run_window_benchmark("pool", suite, LENGTH(suite), custom);
}
