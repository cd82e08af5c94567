/* halfk_convolve: checks a call, and hands it to the convolution's algorithm. */
#include "base/checks.h"
#include "conv.h"
#include "runtime/scheduler.h"

/* A tensor whose pixels are `ld` apart. */
static halfk_status check_pixels(const char *call, const char *name, const void *data, halfk_type type,
                                 halfk_shape shape, struct named_size ld) {
    if (shape.height == 0 || shape.width == 0 || shape.channels == 0) return HALFK_OK;
    TRY(check_pointer(call, name, data));
    return check_rows(call,
                      (struct named_size){"the count of pixels", shape.batch * shape.height * shape.width},
                      (struct named_size){"the channels", shape.channels}, ld, size_of(type));
}

halfk_status halfk_check_frames(const char *call, size_t depth, const halfk_depth_window *w, bool ceil_mode,
                                struct axis *axis, size_t *outputs) {
    static const char *const names[] = {"depth",
                                        "depth_window.taps",
                                        "depth_window.stride",
                                        "depth_window.dilation",
                                        "depth_window.pad_front",
                                        "depth_window.pad_back"};
    const size_t fields[] = {depth,       or_default(w->taps, 1), w->stride,
                             w->dilation, w->pad_front,           w->pad_back};
    return halfk_check_axis(call, names, fields, ceil_mode, axis, outputs);
}

halfk_status halfk_conv_output_depth(const halfk_conv *conv, size_t depth, size_t *output_depth) {
    struct axis unused;
    size_t outputs;
    TRY(check_pointer(__func__, "conv", conv));
    TRY(check_pointer(__func__, "output_depth", output_depth));
    TRY(halfk_check_frames(__func__, or_default(depth, 1), &conv->frames, conv->window.ceil_mode, &unused,
                           &outputs));
    *output_depth = outputs;
    return HALFK_OK;
}

/* The shape whose batch counts frames. */
static halfk_status count_frames(const char *call, size_t depth, halfk_shape *shape) {
    size_t batch = shape->batch;
    if (!__builtin_mul_overflow(batch, depth, &shape->batch)) return HALFK_OK;
    return INVALID(call, "the count of images overflows: batch %zu, depth %zu", batch, depth);
}

static halfk_status check_tensors(const struct conv_call *call, halfk_shape input, halfk_shape output) {
    const char *name = call->name;
    const struct epilogue *e = &call->output;
    TRY(check_tensor_size(name, "input", input, 1, call->input_type));
    TRY(check_tensor_size(name, "output", output, 1, e->c_type));
    TRY(check_pixels(name, "input", call->input, call->input_type, input,
                     (struct named_size){"input_ld", call->input_ld}));
    TRY(check_pixels(name, "output", e->c, e->c_type, output, (struct named_size){"output_ld", e->ldc}));
    if (!e->residual) return HALFK_OK;
    TRY(check_pixels(name, "residual", e->residual, e->c_type, output,
                     (struct named_size){"residual_ld", e->ldr}));
    if (e->residual == e->c && e->ldr != e->ldc)
        return INVALID(name, "residual is output, but residual_ld (%zu) is not output_ld (%zu)", e->ldr,
                       e->ldc);
    return HALFK_OK;
}

halfk_status halfk_convolve(const halfk_conv_args *args, const halfk_threadpool *threads) {
    const char *name = __func__;
    TRY(check_pointer(name, "args", args));
    TRY(check_pointer(name, "conv", args->conv));
    TRY(halfk_check_pool(name, threads));
    const halfk_conv *conv = args->conv;
    size_t in_channels = conv->groups * conv->channels, out_channels = conv->groups * conv->outputs;
    if (args->shape.batch == 0 || out_channels == 0) return HALFK_OK;
    if (args->shape.channels != in_channels)
        return INVALID(name, "shape.channels (%zu) is not the convolution's in_channels (%zu)",
                       args->shape.channels, in_channels);
    TRY(check_float_type(name, "input_type", args->input_type));
    TRY(check_float_type(name, "output_type", args->output_type));

    struct conv_call call = {.name = name,
                             .conv = conv,
                             .input = args->input,
                             .input_type = args->input_type,
                             .input_ld = or_default(args->input_ld, in_channels),
                             .output = {.c = args->output,
                                        .c_type = args->output_type,
                                        .scales = conv->scales,
                                        .ldc = or_default(args->output_ld, out_channels),
                                        .bias = conv->bias,
                                        .bias_type = HALFK_F32,
                                        .residual = args->residual,
                                        .residual_type = args->output_type,
                                        .ldr = or_default(args->residual_ld, out_channels),
                                        .alpha = 1,
                                        .activation = args->activation}};
    TRY(halfk_check_geometry(name, args->shape, &conv->window, &call.geometry));
    TRY(halfk_check_frames(name, or_default(args->depth, 1), &conv->frames, conv->window.ceil_mode,
                           &call.frames, &call.output_frames));
    halfk_shape input = args->shape, output = call.geometry.output;
    output.channels = out_channels;
    TRY(count_frames(name, (size_t)call.frames.size, &input));
    TRY(count_frames(name, call.output_frames, &output));
    call.geometry.input.batch = call.geometry.output.batch = output.batch;
    TRY(check_tensors(&call, input, output));
    TRY(halfk_check_activation(name, args->activation));
    return conv->algorithm->run(&call, threads);
}
