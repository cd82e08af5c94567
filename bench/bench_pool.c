#include "cases/window.h"

static const window_layer suite[] = {
    {MAX_POOL, "112x112x64", .window = "3x3", .stride = "2"},
    {MAX_POOL, "56x56x128", .window = "2x2", .stride = "2"},
    {AVERAGE_POOL, "28x28x256", .window = "3x3"},
    {AVERAGE_POOL, "7x7x2048", .window = "global"},
};

static const window_layer odd_suite[] = {
    /* Few channels */
    {MAX_POOL, "224x224x1", .window = "2x2", .stride = "2"},
    {MAX_POOL, "224x224x3", .window = "3x3", .stride = "2"},
    {AVERAGE_POOL, "224x224x3", .window = "3x3"},
    {AVERAGE_POOL, "224x224x3", .window = "global"},
    /* Large windows, as in YOLO's spatial pyramid */
    {MAX_POOL, "20x20x256", .window = "5x5"},
    {MAX_POOL, "20x20x256", .window = "13x13"},
    {AVERAGE_POOL, "64x64x32", .window = "15x15"},
    /* MobileNetV3's squeeze and excitation */
    {AVERAGE_POOL, "56x56x16", .window = "global"},
    {AVERAGE_POOL, "28x28x120", .window = "global"},
};

int main(int argc, char **argv) {
    window_layer custom = {.kind = MAX_POOL};
    const char *average = NULL, *odd = NULL;
    const flag flags[] = {
        {"odd", NULL, "run a suite of uncommon layers", &odd},
        {"average", NULL, "average the shapes, in place of taking the maximum", &average},
        {"window", "HxW", "the shapes' window (3x3), padded by half of itself; or global", &custom.window},
        {"stride", "N", "the shapes' stride (1)", &custom.stride},
        {0},
    };
    const command accepted = {
        "bench_pool",
        "Times max and average pooling of one NHWC image, beside a plain copy of as many bytes.\n"
        "At 3x3 it also times MlasNhwcMaxPool or MlasNhwcAvgPool, on one thread.\n"
        "Without shapes, it runs a suite of layers.",
        "HxWxC", 3, flags};
    parse_options(&accepted, argc, argv);
    if (average && !options.shapes[0]) fail("--average needs a shape");
    if (average) custom.kind = AVERAGE_POOL;
    if (odd) return run_window_benchmark("pool, odd layers", odd_suite, LENGTH(odd_suite), custom);
    return run_window_benchmark("pool", suite, LENGTH(suite), custom);
}
