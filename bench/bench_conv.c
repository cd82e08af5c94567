#include "cases/conv.h"
#include "harness/cold.h"
#include "harness/options.h"
#include "harness/peers.h"
#include "harness/survey.h"
#include "harness/sweep.h"

/* As height, width, input and output channels; the window; then stride, dilation, groups and batch. */
static const conv_layer suite[] = {
    /* ResNet-50 */
    {224, 224, 3, 64, 7, 7, .stride = 2},
    {56, 56, 64, 64, 1, 1, .stride = 1},
    {56, 56, 64, 64, 3, 3, .stride = 1},
    {56, 56, 64, 256, 1, 1, .stride = 1},
    {56, 56, 256, 64, 1, 1, .stride = 1},
    {56, 56, 256, 128, 1, 1, .stride = 1},
    {56, 56, 128, 128, 3, 3, .stride = 2},
    {56, 56, 256, 512, 1, 1, .stride = 2},
    {28, 28, 128, 512, 1, 1, .stride = 1},
    {28, 28, 512, 128, 1, 1, .stride = 1},
    {28, 28, 128, 128, 3, 3, .stride = 1},
    {28, 28, 512, 256, 1, 1, .stride = 1},
    {28, 28, 256, 256, 3, 3, .stride = 2},
    {28, 28, 512, 1024, 1, 1, .stride = 2},
    {14, 14, 256, 1024, 1, 1, .stride = 1},
    {14, 14, 1024, 256, 1, 1, .stride = 1},
    {14, 14, 256, 256, 3, 3, .stride = 1},
    {14, 14, 1024, 512, 1, 1, .stride = 1},
    {14, 14, 512, 512, 3, 3, .stride = 2},
    {14, 14, 1024, 2048, 1, 1, .stride = 2},
    {7, 7, 512, 2048, 1, 1, .stride = 1},
    {7, 7, 2048, 512, 1, 1, .stride = 1},
    {7, 7, 512, 512, 3, 3, .stride = 1},
    /* MobileNetV2's 1x1 layers: the expansion and the projection that each stage repeats, and the last */
    {112, 112, 32, 16, 1, 1, .stride = 1},
    {112, 112, 16, 96, 1, 1, .stride = 1},
    {56, 56, 24, 144, 1, 1, .stride = 1},
    {56, 56, 144, 24, 1, 1, .stride = 1},
    {28, 28, 32, 192, 1, 1, .stride = 1},
    {28, 28, 192, 32, 1, 1, .stride = 1},
    {14, 14, 64, 384, 1, 1, .stride = 1},
    {14, 14, 384, 64, 1, 1, .stride = 1},
    {14, 14, 96, 576, 1, 1, .stride = 1},
    {14, 14, 576, 96, 1, 1, .stride = 1},
    {7, 7, 160, 960, 1, 1, .stride = 1},
    {7, 7, 960, 160, 1, 1, .stride = 1},
    {7, 7, 320, 1280, 1, 1, .stride = 1},
    /* ResNeXt-50 */
    {56, 56, 128, 128, 3, 3, .groups = 32},
    {28, 28, 256, 256, 3, 3, .groups = 32},
    {14, 14, 512, 512, 3, 3, .groups = 32},
    {7, 7, 1024, 1024, 3, 3, .groups = 32},
    /* RegNet's groups; the first layers of MobileNet, ConvNeXt and YOLO; and a vocoder's last stage */
    {28, 28, 192, 192, 3, 3, .groups = 8},
    {224, 224, 3, 32, 3, 3, .stride = 2},
    {224, 224, 3, 96, 4, 4, .stride = 4},
    {160, 160, 16, 32, 3, 3, .stride = 2},
    {80, 80, 16, 16, 3, 3, .stride = 1},
    {1, 8000, 32, 32, 1, 7, .dilation = 3},
    /* Inception, DeepLab, and Whisper's first layer */
    {35, 35, 48, 64, 5, 5, .stride = 1},
    {28, 28, 256, 256, 3, 3, .dilation = 2},
    {1, 3000, 80, 384, 1, 3, .stride = 1},
    /* R3D-18, on 8 frames */
    {56, 56, 64, 64, 3, 3, .depth = 8, .window_depth = 3},
    {56, 56, 64, 128, 3, 3, .stride = 2, .depth = 8, .window_depth = 3},
    {14, 14, 256, 256, 3, 3, .depth = 2, .window_depth = 3},
};

static const conv_layer swept[] = {{14, 14, 64, 64, 3, 3, .stride = 1},
                                   {14, 14, 96, 96, 1, 1, .stride = 1},
                                   {28, 28, 16, 32, 3, 3, .stride = 2},
                                   {14, 14, 64, 64, 3, 3, .groups = 8}};

static const char *window_flag, *stride_flag, *dilation_flag, *groups_flag, *batch_flag, *depth_flag,
    *window_depth_flag, *both_flag;

static const flag flags[] = {
    {"window", "HxW", "the shapes' window (3x3), padded by half of itself", &window_flag},
    {"stride", "N", "the shapes' stride (1)", &stride_flag},
    {"dilation", "N", "the shapes' dilation (1)", &dilation_flag},
    {"groups", "N", "the shapes' groups (1)", &groups_flag},
    {"batch", "N", "the shapes' batch (1)", &batch_flag},
    {"depth", "N", "the shapes' third dimension (1)", &depth_flag},
    {"window-depth", "N", "the window's taps along it (1)", &window_depth_flag},
    {"normwise", NULL, "also time normwise precision, in the same race", &both_flag},
    {0},
};

static const command accepted = {
    "bench_conv",
    "Times convolution with a bias and a ReLU, on NHWC images of H x W, from C channels to K.\n"
    "Without shapes, it runs a suite of layers. A row's name gives its window, /stride and shape, and then\n"
    "d for dilation, g for groups, b for batch, z for depth and t for its taps.\n"
    "GFLOP/s count the products of the direct sum.",
    "HxWxCxK", 4, flags};

typedef struct {
    halfk_conv_args args;
    halfk_conv **copies;
    rotation turns;
} conv_call;

static void run(void *context) {
    conv_call *call = context;
    call->args.conv = call->copies[next_index(&call->turns)];
    require_ok(halfk_convolve(&call->args, &options.pool));
}

static void destroy(void *conv) { halfk_conv_destroy(conv); }

static void enter_halfk(const conv_problem *p, const char *name, contender_role role,
                        halfk_precision precision) {
    halfk_conv_source source = p->source;
    source.precision = precision;
    conv_call *call = allocate(1, sizeof *call);
    call->turns.count = cold_copies(conv_filter_elements(p) * sizeof(halfk_f16));
    call->copies = allocate(call->turns.count, sizeof(halfk_conv *));
    for (size_t i = 0; i < call->turns.count; i++) {
        require_ok(halfk_conv_create(&source, &call->copies[i]));
        defer(destroy, call->copies[i]);
    }
    const halfk_type type = options.activation_type;
    call->args = (halfk_conv_args){
        .input = type == HALFK_F16 ? (const void *)p->input : widen(p->input, conv_tensor_elements(p->shape)),
        .shape = p->shape,
        .activation = {.kind = HALFK_RELU},
        .output = allocate(conv_tensor_elements(p->output_shape), type_size(type)),
        .input_type = type,
        .output_type = type,
        .depth = p->depth};
    call->args.shape.batch /= p->depth;
    contender entrant = conv_contender(p, name, role);
    entrant.run = run;
    entrant.context = call;
    entrant.result_type = type;
    entrant.result = call->args.output;
    enter(entrant);
}

static const char *unless_one(const char *prefix, size_t value) {
    return value > 1 ? text("%s%zu", prefix, value) : "";
}

static void run_layer(conv_layer l) {
    if (!begin_row(text("%zux%zu%s %zux%zux%zux%zu%s%s%s%s%s", l.window_height, l.window_width,
                        unless_one("/", l.stride), l.height, l.width, l.in_channels, l.out_channels,
                        unless_one(" d", l.dilation), unless_one(" g", l.groups), unless_one(" b", l.batch),
                        unless_one(" z", l.depth), unless_one(" t", l.window_depth))))
        return;
    conv_problem problem = make_conv_problem(l);
    enter_halfk(&problem, "halfk", SUBJECT, options.precision);
    if (both_flag) enter_halfk(&problem, "halfk normwise", VARIANT, HALFK_NORMWISE);
    WITH_ONEDNN(enter_onednn_conv(&problem));
    if (options.activation_type == HALFK_F16) WITH_XNNPACK(enter_xnnpack_conv(&problem));
    finish_row();
}

static void run_swept_shape(const char *shape, const void *like) {
    conv_layer l = *(const conv_layer *)like;
    const extents sizes = parse_extents("shape", shape, 4);
    l.height = sizes.size[0];
    l.width = sizes.size[1];
    l.in_channels = sizes.size[2];
    l.out_channels = sizes.size[3];
    if (l.groups > 1 && (l.in_channels % l.groups || l.out_channels % l.groups)) return;
    if (l.height + l.window_height % 2 > 1 && l.width + l.window_width % 2 > 1) run_layer(l);
}

static void run_or_sweep_layer(conv_layer l) {
    if (options.sweep)
        sweep(text("%zux%zux%zux%zu", l.height, l.width, l.in_channels, l.out_channels), run_swept_shape, &l);
    else
        run_layer(l);
}

/* Half are multiples of 8, as most models' are. */
static size_t draw_channels(size_t most) {
    return draw_choice(2) ? 8 * draw_extent(1, most / 8) : draw_extent(1, most);
}

static conv_layer draw_layer(void) {
    static const size_t windows[][2] = {{1, 1}, {1, 1}, {3, 3}, {3, 3}, {3, 3}, {3, 3},
                                        {5, 5}, {7, 7}, {2, 2}, {1, 3}, {1, 7}, {7, 1}};
    const size_t *window = windows[draw_choice(LENGTH(windows))];
    conv_layer l = {.window_height = window[0], .window_width = window[1]};
    bool is_audio = window[0] == 1 && draw_choice(3) == 0;
    l.height = is_audio ? 1 : draw_extent(4, 128);
    l.width = is_audio ? draw_extent(16, 4096) : draw_choice(2) ? l.height : draw_extent(4, 128);
    l.groups = draw_choice(4) ? 1 : draw_extent(2, 32);
    l.in_channels = l.groups * draw_channels(1024 / l.groups);
    l.out_channels =
        l.groups > 1 && draw_choice(2) ? l.in_channels : l.groups * draw_channels(1024 / l.groups);
    l.stride = draw_choice(4) ? 1 : 2;
    l.dilation = draw_choice(6) || window[0] * window[1] == 1 ? 1 : draw_extent(2, 8);
    l.batch = draw_choice(6) ? 1 : draw_extent(2, 8);
    return l;
}

static void run_drawn_layer(void) {
    const double most_products = 5e8;
    conv_layer l;
    do l = draw_layer();
    while ((double)(l.batch * l.height * l.width * l.window_height * l.window_width) * (double)l.in_channels *
               (double)l.out_channels >
           most_products * (double)l.groups);
    run_layer(l);
}

static size_t number_or_one(const char *what, const char *value) {
    return value ? parse_number(what, value, 1, HALFK_MAX_WINDOW_EXTENT) : 1;
}

static conv_layer custom_layer(const char *shape) {
    extents sizes = parse_extents("shape", shape, 4);
    extents window = parse_extents("--window", window_flag ? window_flag : "3x3", 2);
    return (conv_layer){sizes.size[0],
                        sizes.size[1],
                        sizes.size[2],
                        sizes.size[3],
                        window.size[0],
                        window.size[1],
                        number_or_one("--stride", stride_flag),
                        number_or_one("--dilation", dilation_flag),
                        number_or_one("--groups", groups_flag),
                        number_or_one("--batch", batch_flag),
                        number_or_one("--depth", depth_flag),
                        number_or_one("--window-depth", window_depth_flag)};
}

int main(int argc, char **argv) {
    const unsigned shown = SHOW(GFLOPS) | SHOW(RELATIVE_SPEED);
    parse_options(&accepted, argc, argv);
    if (!options.shapes[0] && (window_flag || stride_flag || dilation_flag || groups_flag || batch_flag ||
                               depth_flag || window_depth_flag))
        fail("--window, --stride, --dilation, --groups, --batch and the depths need a shape");
    if (options.survey) return run_survey("conv", shown, run_drawn_layer);
    begin_report("conv", shown);
    for (size_t i = 0; options.shapes[i]; i++) run_or_sweep_layer(custom_layer(options.shapes[i]));
    for (size_t i = 0; !options.shapes[0] && i < (options.sweep ? LENGTH(swept) : LENGTH(suite)); i++)
        run_or_sweep_layer((options.sweep ? swept : suite)[i]);
    return finish_report();
}
