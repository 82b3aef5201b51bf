"""The response curve that the content of the photos suggests, by the panorama network."""

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.loading import Capture
from mono_hdr_gs.scene.converters import SHAPE_TERMS, slope_waves
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.network.inference import estimate_response
from panorama_hdr.network.model import load_network

_PHOTOS, _MAX_PIXELS = 24, 100e6
_TELLING_CODES = slice(20, 251)
_NEAR_SRGB_STOPS, _FAR_FROM_SRGB_STOPS = 0.22, 0.34  # root mean square; the network errs by about the first


def response_from_content(capture: Capture) -> Tensor:
    """Parameters for `Converters.from_parameters`. A curve that may well be sRGB is taken to be exactly that."""
    if capture.survey.is_linear:
        return torch.zeros(SHAPE_TERMS + 1)
    views, network = capture.survey.training_photos, load_network()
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
