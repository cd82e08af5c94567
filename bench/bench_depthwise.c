#include "cases/window.h"

static const window_layer suite[] = {
    /* MobileNet, EfficientNet and ConvNeXt */
    {DEPTHWISE, "112x112x32", .window = "3x3"},
    {DEPTHWISE, "56x56x144", .window = "3x3"},
    {DEPTHWISE, "14x14x576", .window = "3x3"},
    {DEPTHWISE, "7x7x960", .window = "3x3"},
    {DEPTHWISE, "112x112x96", .window = "3x3", .stride = "2"},
    {DEPTHWISE, "28x28x240", .window = "5x5"},
    {DEPTHWISE, "56x56x96", .window = "7x7"},
    /* Channels that do not fill whole vectors */
    {DEPTHWISE, "112x112x24", .window = "3x3"},
    {DEPTHWISE, "56x56x40", .window = "3x3"},
    /* A Conformer's window over audio frames */
    {DEPTHWISE, "1x500x256", .window = "1x31"},
};

static const window_layer odd_suite[] = {
    /* Few channels */
    {DEPTHWISE, "224x224x1", .window = "3x3"},
    {DEPTHWISE, "224x224x3", .window = "3x3"},
    {DEPTHWISE, "224x224x8", .window = "3x3"},
    {DEPTHWISE, "224x224x3", .window = "5x5", .stride = "2"},
    {DEPTHWISE, "1x16000x1", .window = "1x101"},
    /* Multipliers */
    {DEPTHWISE, "56x56x32", .window = "3x3", .multiplier = "2"},
    {DEPTHWISE, "112x112x3", .window = "7x7", .stride = "2", .multiplier = "8"},
    /* Uncommon windows */
    {DEPTHWISE, "28x28x240", .window = "7x7", .stride = "2"},
    {DEPTHWISE, "28x28x240", .window = "2x2"},
    {DEPTHWISE, "28x28x240", .window = "7x1"},
    {DEPTHWISE, "28x28x240", .window = "9x9"},
    {DEPTHWISE, "33x33x320", .window = "3x3", .dilation = "6"},
    /* Pixels whose size is a power of two, and which so share cache sets */
    {DEPTHWISE, "14x14x512", .window = "3x3"},
    {DEPTHWISE, "14x14x512", .window = "7x7"},
};

int main(int argc, char **argv) {
    window_layer custom = {.kind = DEPTHWISE};
    const char *odd = NULL;
    const flag flags[] = {
        {"odd", NULL, "run a suite of uncommon layers", &odd},
        {"window", "HxW", "the shapes' window (3x3), padded by half of itself", &custom.window},
        {"stride", "N", "the shapes' stride (1)", &custom.stride},
        {"dilation", "N", "the shapes' dilation (1)", &custom.dilation},
        {"multiplier", "N", "the output channels for each of the shapes' own (1)", &custom.multiplier},
        {0},
    };
    const command accepted = {
        "bench_depthwise",
        "Times depthwise convolution with a bias, on one NHWC image, beside a plain copy of as many bytes.\n"
        "At 3x3 it also times MlasConvDepthwise, on one thread. Without shapes, it runs a suite of layers.",
        "HxWxC", 3, flags};
    parse_options(&accepted, argc, argv);
    if (odd) return run_window_benchmark("depthwise, odd layers", odd_suite, LENGTH(odd_suite), custom);
    return run_window_benchmark("depthwise", suite, LENGTH(suite), custom);
}
