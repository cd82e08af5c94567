#include "cases/window.h"

static const window_layer suite[] = {
    /* MobileNet, EfficientNet and ConvNeXt */
    {DEPTHWISE, "112x112x32", "3x3", "1"},
    {DEPTHWISE, "56x56x144", "3x3", "1"},
    {DEPTHWISE, "14x14x576", "3x3", "1"},
    {DEPTHWISE, "7x7x960", "3x3", "1"},
    {DEPTHWISE, "112x112x96", "3x3", "2"},
    {DEPTHWISE, "28x28x240", "5x5", "1"},
    {DEPTHWISE, "56x56x96", "7x7", "1"},
    /* Channels that do not fill whole vectors */
    {DEPTHWISE, "112x112x24", "3x3", "1"},
    {DEPTHWISE, "56x56x40", "3x3", "1"},
    /* A Conformer's window over audio frames */
    {DEPTHWISE, "1x500x256", "1x31", "1"},
};

int main(int argc, char **argv) {
    window_layer custom = {.kind = DEPTHWISE};
    const flag flags[] = {
        {"window", "HxW", "the shapes' window (3x3), padded by half of itself", &custom.window},
        {"stride", "N", "the shapes' stride (1)", &custom.stride},
        {0},
    };
    const command accepted = {
        "bench_depthwise",
        "Times depthwise convolution with a bias, on one NHWC image, beside a plain copy of as many bytes.\n"
        "At 3x3 it also times MlasConvDepthwise, on one thread. Without shapes, it runs a suite of layers.",
        "HxWxC", 3, flags};
    parse_options(&accepted, argc, argv);
    return run_window_benchmark("depthwise", suite, LENGTH(suite), custom);
}
