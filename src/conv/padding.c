#include "padding.h"

/* It ends when the tap before its first enters the image, or its last tap leaves. */
struct stretch halfk_first_stretch(const struct axis *axis, struct range outputs) {
    const struct positions window = {window_start(axis, outputs.first), axis->dilation, (size_t)axis->taps};
    const struct range taps = positions_within(window, axis->size);
    if (taps.first > 0) outputs.count = positions_before(travel_of(axis, outputs, taps.first - 1), 0);
    if (end_of(taps) > 0)
        outputs.count = positions_before(travel_of(axis, outputs, end_of(taps) - 1), axis->size);
    return (struct stretch){outputs, taps};
}
