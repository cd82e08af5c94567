#include "program/bands.h"

#include "operators/window.h"

/* A smaller result is still in L3 when it is read. A band is no smaller, so that many threads can share it.
 */
enum { LEAST_BANDED_BYTES = 8 << 20, BAND_BYTES = 3 << 20, LONGEST_CHAIN = 4, BATCH = 0, ROWS = 2 };

/* Each step reads the result of the one before it, which has no other reader. */
struct chain {
    size_t count, largest_bytes;
    halfk_window windows[LONGEST_CHAIN];
    struct shape shapes[LONGEST_CHAIN + 1]; /* of the first's input, and then of each one's result */
};

/* ---- Finding a chain ---- */

static bool is_plain_convolution(const struct node *node) {
    const struct value *result = node->outputs[0];
    return node->op == OP_CONV && node->packed && node->inputs[CONV_FILTER]->constant &&
           !node->inputs[CONV_X]->constant && node->parameters.window.axes == 2 &&
           node->parameters.window.auto_pad < SAME_UPPER && !result->is_kept && !result->is_output &&
           !result->whole;
}

static size_t height_of(const halfk_window *w) { return (w->height - 1) * w->dilation_h + 1; }

/* What does not fit is left for the operator to report. Only a window of one row may have a residual, since
 * its band has no spare rows. */
static bool add_link(const struct run *run, const struct node *node, struct chain *chain) {
    const struct shape *x = &chain->shapes[chain->count],
                       *filter = &node->inputs[CONV_FILTER]->constant->tensor.shape;
    halfk_window w = with_filter(node, filter).window;
    halfk_shape y;
    if (x->rank != 4 || w.pad_top >= height_of(&w) || w.pad_bottom >= height_of(&w) ||
        halfk_output_shape((halfk_shape){x->dims[0], x->dims[2], x->dims[3], x->dims[1]}, &w, &y) != HALFK_OK)
        return false;
    y.channels = filter->dims[0];
    struct shape shape = image_shape(y, 2);
    const struct value *residual = input_of(node, CONV_RESIDUAL);
    if (residual &&
        (residual->constant || w.height > 1 || !same_shape(&tensor_of(run, residual)->shape, &shape)))
        return false;
    chain->windows[chain->count] = w;
    chain->shapes[++chain->count] = shape;
    return true;
}

/* It ends at a result that is small, since that must be copied together from its bands. */
static struct chain find_chain(const struct run *run, const struct step *first, const struct step *end) {
    struct chain chain = {.shapes[0] = tensor_of(run, first->node->inputs[0])->shape};
    for (const struct step *step = first; step < end && chain.count < LONGEST_CHAIN; step++) {
        const struct value *x = step->node->inputs[0];
        if (step > first && (x != step[-1].node->outputs[0] || x->reads > 1)) break;
        if (!is_plain_convolution(step->node) || !add_link(run, step->node, &chain)) break;
        size_t bytes = count_of(&chain.shapes[chain.count]) *
                       (step->node->outputs[0]->storage == STORE_F32 ? sizeof(float) : sizeof(halfk_f16));
        if (step > first && bytes <= chain.largest_bytes / 2) return chain;
        if (bytes > chain.largest_bytes) chain.largest_bytes = bytes;
        if (chain.largest_bytes < LEAST_BANDED_BYTES || input_of(step->node, CONV_RESIDUAL)) break;
    }
    chain.count = 0;
    return chain;
}

/* ---- Running it ---- */

struct span {
    size_t first, end;
};

/* The input's rows that some of the output's need. A convolution pads a band as it would an image, so the
 * band starts a whole number of strides early, and the rows that meet false padding are dropped. */
static struct span rows_read(const struct chain *chain, size_t link, struct span outputs) {
    const halfk_window *w = &chain->windows[link];
    size_t early = (w->pad_top + w->stride_h - 1) / w->stride_h, height = chain->shapes[link].dims[ROWS];
    size_t end = (outputs.end - 1) * w->stride_h + height_of(w) - w->pad_top;
    return (struct span){outputs.first > early ? (outputs.first - early) * w->stride_h : 0,
                         end > height || outputs.end == chain->shapes[link + 1].dims[ROWS] ? height : end};
}

static struct tensor band_of(const struct tensor *t, struct span images, struct span rows) {
    struct tensor band = sliced(t, BATCH, images.first, images.end - images.first);
    return sliced(&band, ROWS, rows.first, rows.end - rows.first);
}

/* The tensor stands in for a value, without being held. Returns what it has displaced. */
static struct tensor swap_in(struct run *run, const struct value *value, struct tensor t) {
    if (!value) return t;
    struct tensor displaced = run->slots[value->slot].tensor;
    run->slots[value->slot].tensor = t;
    return displaced;
}

static struct tensor compute_band(struct run *run, const struct step *steps, const struct chain *chain,
                                  const struct tensor *x, struct span images, struct span rows,
                                  void (*run_node)(struct run *run)) {
    struct span spans[LONGEST_CHAIN + 1];
    spans[chain->count] = rows;
    for (size_t i = chain->count; i-- > 0;) spans[i] = rows_read(chain, i, spans[i + 1]);
    struct tensor band = band_of(x, images, spans[0]);
    for (size_t i = 0; i < chain->count; i++) {
        const struct node *node = run->node = steps[i].node;
        const struct value *residual = input_of(node, CONV_RESIDUAL);
        size_t dropped = spans[i + 1].first - spans[i].first / chain->windows[i].stride_h;
        struct tensor added =
            residual ? band_of(tensor_of(run, residual), images, spans[i + 1]) : (struct tensor){0};
        added = swap_in(run, residual, added);
        band = swap_in(run, node->inputs[CONV_X], band);
        run_node(run);
        swap_in(run, node->inputs[CONV_X], band);
        swap_in(run, residual, added);
        end_step(run->workspace);
        band = sliced(tensor_of(run, node->outputs[0]), ROWS, dropped, spans[i + 1].end - spans[i + 1].first);
    }
    return band;
}

static struct span share_of(size_t total, size_t share, size_t shares) {
    return (struct span){total * share / shares, total * (share + 1) / shares};
}

static size_t within(size_t count, size_t most) { return count < 1 ? 1 : count < most ? count : most; }

/* The result has the first band's type, until one does not fit that. */
static void add_band(struct run *run, struct tensor *result, const struct tensor *band, struct span images,
                     struct span rows) {
    if (result->type != TYPE_F32 && result->type != band->type) {
        struct tensor wider = exists(result) ? with_type(run, result, TYPE_F32)
                                             : temporary_image(run, band->type, result->shape);
        hold_buffer(wider.buffer);
        release_buffer(run->workspace, result->buffer);
        *result = wider;
    }
    struct tensor place = band_of(result, images, rows);
    copy(run, &place, band);
    end_step(run->workspace);
}

size_t run_in_bands(struct run *run, const struct step *first, const struct step *end,
                    void (*run_node)(struct run *run), struct tensor *result) {
    enum { LEAST_ROWS = 8 }; /* or too many are computed twice */
    if (first->node->op != OP_CONV) return 0;
    const struct chain chain = find_chain(run, first, end);
    if (chain.count == 0) return 0;
    *result = (struct tensor){.shape = chain.shapes[chain.count]};
    size_t batch = result->shape.dims[BATCH], height = result->shape.dims[ROWS],
           bands = chain.largest_bytes / BAND_BYTES;
    size_t batch_shares = within(bands, batch), row_shares = within(bands / batch, height / LEAST_ROWS + 1);
    const struct tensor x = *tensor_of(run, first->node->inputs[CONV_X]);
    hold_buffer(x.buffer); /* a later step may have its slot */
    run->dying_inputs = 0;
    for (size_t i = 0; i < batch_shares * row_shares; i++) {
        struct span images = share_of(batch, i / row_shares, batch_shares),
                    rows = share_of(height, i % row_shares, row_shares);
        struct tensor band = compute_band(run, first, &chain, &x, images, rows, run_node);
        add_band(run, result, &band, images, rows);
    }
    release_buffer(run->workspace, x.buffer);
    return chain.count;
}
