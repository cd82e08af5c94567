/* Runs the convolutions that check_conv.py sends to stdin, and writes each output to stdout. */
#include <halfk/halfk.h>
#include <stdio.h>
#include <stdlib.h>

/* A request is this, and then the input, filter, bias and residual, as halves. */
struct request {
    uint32_t batch, height, width, in_channels, out_channels, groups;
    uint32_t window[2], strides[2], dilations[2], pads[4];
    uint32_t filter_layout, precision, outputs;
};

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "conv_pipe: %s\n", message);
    exit(EXIT_FAILURE);
}

static void require(bool condition, const char *message) {
    if (!condition) fail(message);
}

enum { MOST_ELEMENTS = 1 << 21 };

static void read_halves(halfk_f16 values[MOST_ELEMENTS], size_t count) {
    if (count > MOST_ELEMENTS) fail("a tensor is too large");
    require(fread(values, sizeof *values, count, stdin) == count, "cannot read a tensor");
}

static void serve(const struct request *r) {
    static halfk_f16 input[MOST_ELEMENTS], filter[MOST_ELEMENTS], bias[MOST_ELEMENTS], output[MOST_ELEMENTS];
    if (r->groups == 0) fail("there are no groups");
    read_halves(input, (size_t)r->batch * r->height * r->width * r->in_channels);
    read_halves(filter, (size_t)r->out_channels * r->in_channels / r->groups * r->window[0] * r->window[1]);
    read_halves(bias, r->out_channels);
    read_halves(output, r->outputs);
    const halfk_conv_source source = {.in_channels = r->in_channels,
                                      .out_channels = r->out_channels,
                                      .groups = r->groups,
                                      .window = {r->window[0], r->window[1], r->strides[0], r->strides[1],
                                                 r->dilations[0], r->dilations[1], r->pads[0], r->pads[1],
                                                 r->pads[2], r->pads[3], false},
                                      .filter = filter,
                                      .filter_layout = (halfk_filter_layout)r->filter_layout,
                                      .bias = bias,
                                      .precision = (halfk_precision)r->precision};
    halfk_shape shape = {r->batch, r->height, r->width, r->in_channels}, result;
    halfk_conv *conv;
    require(halfk_output_shape(shape, &source.window, &result) == HALFK_OK, halfk_last_error());
    require(result.batch * result.height * result.width * r->out_channels == r->outputs,
            "the output has another shape");
    require(halfk_conv_create(&source, &conv) == HALFK_OK, halfk_last_error());
    const halfk_conv_args args = {conv, input, shape, .residual = output, .output = output};
    require(halfk_convolve(&args, NULL) == HALFK_OK, halfk_last_error());
    require(fwrite(output, sizeof *output, r->outputs, stdout) == r->outputs && fflush(stdout) == 0,
            "cannot write");
    halfk_conv_destroy(conv);
}

int main(void) {
    for (struct request request; fread(&request, sizeof request, 1, stdin) == 1;) serve(&request);
    return EXIT_SUCCESS;
}
