"""The response curve to start from: what brackets measure, or else what the panorama network makes of the photos."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.brackets import sampled_brackets, spread_brackets
from mono_hdr_gs.capture.loading import Capture
from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.scene.converters import SHAPE_TERMS, Converters, slope_waves
from panorama_hdr.camera.bracket import code_histogram, recover_response
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.network.inference import estimate_response
from panorama_hdr.network.model import load_network

_PHOTOS, _MAX_PIXELS = 24, 100e6
_FITTING_STEPS, _MAX_CONTRAST_STOPS = 8, 2.0
_TELLING_CODES = slice(20, 251)
_NEAR_SRGB_STOPS, _FAR_FROM_SRGB_STOPS = 0.22, 0.34  # root mean square; the network errs by about the first


def first_response(capture: Capture) -> Tensor:
    """Parameters for `Converters.from_parameters`. A curve that may well be sRGB is taken to be exactly that."""
    if capture.survey.is_linear:
        return torch.zeros(SHAPE_TERMS + 1)
    if (curve := _bracket_response(capture)) is not None:
        return _fitted(curve)
    views, network = capture.survey.best_photos, load_network()
    count = min(len(views), _PHOTOS, 4 + int(_MAX_PIXELS / (views[0].camera.width * views[0].camera.height)))
    chosen = (views[index] for index in np.linspace(0, len(views) - 1, count).round().astype(int))
    photos = map(capture.read, chosen)
    curves = [estimate_response(network, [photo.values], 255 - photo.ignored) for photo in photos]
    return response_parameters(np.median(curves, 0))


def response_parameters(curve: np.ndarray) -> Tensor:
    """`curve` [256] is the light of each code, in units of mid grey."""
    codes = np.arange(256) / 255
    srgb = srgb_to_linear(codes) / srgb_to_linear(118 / 255)
    stops = np.sqrt(np.mean(np.log2(curve[_TELLING_CODES] / srgb[_TELLING_CODES]) ** 2))
    belief = np.clip((stops - _NEAR_SRGB_STOPS) / (_FAR_FROM_SRGB_STOPS - _NEAR_SRGB_STOPS), 0, 1)
    terms = np.column_stack([slope_waves(codes), np.ones(255)])
    bends = np.linalg.lstsq(terms, np.log(np.diff(curve).clip(min=1e-6) / np.diff(srgb)))[0][:SHAPE_TERMS]
    return torch.tensor(np.append(belief * bends, 0), dtype=torch.float32)


def _bracket_response(capture: Capture) -> np.ndarray | None:
    """From the pooled photos of the brackets that have the commonest set of exposures."""
    survey, by_gains, count = capture.survey, defaultdict(list), _PHOTOS // 2
    photos = survey.training_photos
    for shots in sampled_brackets(photos, count) if survey.best_mid_grey_cd_m2 else spread_brackets(photos)[:count]:
        by_gains[tuple(survey.exif_gain(view) or 1 for view in shots)].append(shots)
    if not by_gains:
        return None
    gains, sets = max(by_gains.items(), key=lambda item: len(item[1]))
    histograms = np.sum([[code_histogram(capture.read(view).values) for view in shots] for shots in sets], axis=0)
    try:
        with np.errstate(over="ignore"):  # such a curve is refused below
            curve = recover_response(list(histograms), gains)
    except ValueError:  # the exposures are too far apart to share tones
        return None
    # Automatic exposure evens out the stand-ins for a bracket, which reads as a curve that no camera has.
    contrast = np.log2(curve[200] / curve[60] * srgb_to_linear(60 / 255) / srgb_to_linear(200 / 255))
    return curve if survey.best_mid_grey_cd_m2 or abs(contrast) < _MAX_CONTRAST_STOPS else None


def _fitted(curve: np.ndarray) -> Tensor:
    """The parameters whose curve is nearest in stops, by Gauss-Newton."""
    codes, parameters = torch.arange(256)[_TELLING_CODES] / 255, torch.zeros(SHAPE_TERMS + 1)
    wanted = torch.tensor(curve[_TELLING_CODES]).log()

    def misses(values: Tensor) -> Tensor:
        logs = apply_curve(Converters.from_parameters(values).inverse_response, codes).log() - wanted
        return logs - logs.mean()

    nudges = 0.01 * torch.eye(len(parameters))
    for _ in range(_FITTING_STEPS):
        slopes = (torch.stack([misses(parameters + nudge) for nudge in nudges]) - misses(parameters)) / 0.01
        parameters -= torch.linalg.solve(slopes @ slopes.T + 0.1 * nudges, slopes @ misses(parameters))
    return parameters
