"""`photo_loss` and its gradient in one pass on the CPU.

Rows stream through ring buffers that stay in the cache. When row y is encoded, SSIM is known for row y − 5,
and the gradient for row y − 10.
"""

from mono_hdr_gs.capture.pixels import OUTSIDE
from mono_hdr_gs.compiled.curves import add_table_gradient, curve_and_slope
from mono_hdr_gs.compiled.kernels import Floats, Integers, Vector, claim_jobs, inlined, kernel, scratch
from mono_hdr_gs.compiled.lanes import WIDTH, exp2, floor, lane_index, spread, total, where
from mono_hdr_gs.compiled.memory import load, load_part, store, store_part
from mono_hdr_gs.training.ssim import MEAN_FLOOR, RADIUS, VARIANCE_FLOOR, WINDOW

BAND_ROWS = 256

_TAPS = 2 * RADIUS + 1
_LOG2_E = 1.4426950408889634
_MARGIN = WIDTH  # zeros on both sides of a row, for the window to reach into


@inlined
def _blur_across(rows: Floats, row: int, x: int) -> Vector:
    result = load(rows, (row, x)) * WINDOW[RADIUS]
    for k in range(1, RADIUS + 1):
        result += (load(rows, (row, x - k)) + load(rows, (row, x + k))) * WINDOW[RADIUS + k]
    return result


@inlined
def _blur_down(ring: Floats, chunk: int, first: int, weights: Floats, phase: int) -> Vector:
    """A ring holds each chunk's 11 rows side by side; the weights turn with it, so that the rows need not move."""
    even, odd = load(ring, (chunk, first)) * weights[phase, 0], spread(0)
    for k in range(1, _TAPS, 2):
        odd += load(ring, (chunk, first + k * WIDTH)) * weights[phase, k]
        even += load(ring, (chunk, first + (k + 1) * WIDTH)) * weights[phase, k + 1]
    return even + odd


@inlined
def _lens(vignetting: float, squared_slopes: Floats, column: int, row: int) -> tuple[Vector, Vector]:
    """`lens_falloff`, and the derivative of its log by the vignetting."""
    log_slope = 1 / (load_part(squared_slopes, (column,)) + (squared_slopes[row] + 1)) - 1
    return exp2(log_slope * (vignetting * _LOG2_E)), log_slope


@kernel
def loss_and_gradient(
    tickets: Integers,
    radiance: Floats,
    curve: Floats,
    gains: Floats,
    vignetting: float,
    squared_slopes: Floats,
    photo: Integers,
    ssim_weight: float,
    sums: Floats,
    by_radiance: Floats,
    by_curve: Floats,
) -> None:
    """Each job is a band of one channel.

    It fills its row of `sums`, with the loss and its gradients by the log of the gain and by the vignetting, and its
    row of `by_curve` unless that is empty.
    """
    height, width = radiance.shape[1:]
    chunks, span = -(-width // WIDTH), _TAPS * WIDTH
    l1_scale, ssim_scale = (1 - ssim_weight) / radiance.size, ssim_weight / radiance.size
    rows, spare = scratch(4, chunks * WIDTH + 2 * _MARGIN), scratch(3, WIDTH)
    pixels, moments, slopes = scratch(chunks, 3 * span), scratch(chunks, 4 * span), scratch(chunks, 3 * span)
    weights = scratch(_TAPS, _TAPS)
    for phase in range(_TAPS):
        for k in range(_TAPS):
            weights[phase, k] = WINDOW[(k - phase - 1) % _TAPS]

    for job in claim_jobs(tickets, len(sums)):
        channel, bands = job % 3, len(sums) // 3
        top, bottom = job // 3 * height // bands, (job // 3 + 1) * height // bands
        for y in range(top - 2 * RADIUS, bottom + 2 * RADIUS):
            phase = y % _TAPS
            slot, loss, by_log_gain, by_vignetting = phase * WIDTH, spread(0), spread(0), spread(0)

            for chunk in range(chunks):
                x = chunk * WIDTH
                encoded = target = slope = spread(0)
                if 0 <= y < height:
                    target, flags = load_part(photo, (channel, y, x)) / 255, load_part(photo, (3, y, x))
                    gain = _lens(vignetting, squared_slopes, x, width + y)[0] * gains[channel]
                    encoded, slope = curve_and_slope(curve, load_part(radiance, (channel, y, x)) * gain)
                    shifted = flags * (0.5 / (1 << channel))
                    clipped = shifted - floor(shifted) >= 0.5
                    free = (flags >= OUTSIDE) | (clipped & (encoded > target)) | (lane_index() >= width - x)
                    encoded, slope = where(free, target, encoded), where(free, 0, slope * gain)
                store(pixels, (chunk, slot), encoded)
                store(pixels, (chunk, span + slot), target)
                store(pixels, (chunk, 2 * span + slot), slope)
                store(rows, (0, _MARGIN + x), encoded)
                store(rows, (1, _MARGIN + x), target)
                store(rows, (2, _MARGIN + x), encoded * encoded + target * target)
                store(rows, (3, _MARGIN + x), encoded * target)
            for chunk in range(chunks):
                for k in range(4):
                    store(moments, (chunk, k * span + slot), _blur_across(rows, k, _MARGIN + chunk * WIDTH))
            if y < top:
                continue

            for chunk in range(chunks):
                x = chunk * WIDTH
                mean_x = _blur_down(moments, chunk, 0, weights, phase)
                mean_y = _blur_down(moments, chunk, span, weights, phase)
                squares = _blur_down(moments, chunk, 2 * span, weights, phase)
                products = _blur_down(moments, chunk, 3 * span, weights, phase)
                mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
                by_level, by_spread = 1 / (mean_squares + MEAN_FLOOR), 1 / (squares - mean_squares + VARIANCE_FLOOR)
                brightness = (2 * mean_product + MEAN_FLOOR) * by_level
                structure = (2 * (products - mean_product) + VARIANCE_FLOOR) * by_spread
                inside = lane_index() < (width - x) * (0 <= y - RADIUS < height)
                by_mean = structure * by_level * (mean_y - brightness * mean_x)
                by_mean += brightness * by_spread * (structure * mean_x - mean_y)
                store(rows, (0, _MARGIN + x), where(inside, by_mean, 0))
                store(rows, (1, _MARGIN + x), where(inside, -brightness * structure * by_spread, 0))
                store(rows, (2, _MARGIN + x), where(inside, brightness * by_spread, 0))
                if top <= y - RADIUS < bottom:
                    loss += where(inside, (1 - brightness * structure) * ssim_scale, 0)
            for chunk in range(chunks):
                for k in range(3):
                    store(slopes, (chunk, k * span + slot), _blur_across(rows, k, _MARGIN + chunk * WIDTH))

            if y - 2 * RADIUS >= top:
                oldest = (phase + 1) % _TAPS * WIDTH
                for chunk in range(chunks):
                    index = channel, y - 2 * RADIUS, chunk * WIDTH
                    encoded, target = load(pixels, (chunk, oldest)), load(pixels, (chunk, span + oldest))
                    slope = load(pixels, (chunk, 2 * span + oldest))
                    by_ssim = _blur_down(slopes, chunk, 0, weights, phase)
                    by_ssim += encoded * _blur_down(slopes, chunk, span, weights, phase)
                    by_ssim += target * _blur_down(slopes, chunk, 2 * span, weights, phase)
                    gradient = where(encoded > target, l1_scale, where(encoded < target, -l1_scale, 0))
                    gradient -= by_ssim * (2 * ssim_scale)
                    store_part(by_radiance, index, gradient * slope)
                    loss += abs(encoded - target) * l1_scale
                    light = load_part(radiance, index)
                    falloff, log_slope = _lens(vignetting, squared_slopes, chunk * WIDTH, width + y - 2 * RADIUS)
                    by_log_gain += gradient * slope * light
                    by_vignetting += gradient * slope * light * log_slope
                    if len(by_curve):
                        exposed = light * falloff * gains[channel]
                        add_table_gradient(by_curve[job], exposed, where(slope == 0, 0, gradient), spare)
            sums[job, 0] += total(loss)
            sums[job, 1] += total(by_log_gain)
            sums[job, 2] += total(by_vignetting)
