"""Write generated panoramas as a folder that `panorama-hdr train` reads."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, write_hdr
from panorama_hdr.photometry.sphere import row_solid_angles
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.training.panoramas import median_luminance
from tools.panoramas.exteriors import exterior
from tools.panoramas.index import write_index
from tools.panoramas.interiors import interior
from tools.panoramas.render import render
from tools.panoramas.stage import Stage, log_uniform


def generate(out: Path, count: int, seed: int = 0, report: Reporter = quiet) -> None:
    """`count` scenes in relative units, indoor and outdoor by turns. Files that exist are kept, so it resumes."""
    if count < 1:
        raise InputError(f"--count must be at least 1, not {count}")
    rows = []
    for number in range(count):
        name, rng = f"scene_{seed}_{number:06}", np.random.default_rng([seed, number])
        environment, design = ("outdoor", exterior) if number % 2 else ("indoor", interior)
        if not (path := out / f"{name}.hdr").exists():
            write_hdr(path, HdrImage(through_lens(_lit_view(design, rng), rng), False, "latlong"))
        rows.append((name, environment, name))
        report(Progress("Scenes", number + 1, count))
    write_index(out, ("name", "environment", "group"), rows)


def _lit_view(design: Callable[[Generator], Stage], rng: Generator) -> np.ndarray:
    """Now and then the camera stands inside a shape, or furniture hides the only lamp. Such scenes are drawn again."""
    while True:
        stage = design(rng)
        radiance = render(stage, stage.free_spot(rng), rng)
        if median_luminance(radiance) > 1e-4 * radiance.mean():
            return radiance


def through_lens(radiance: np.ndarray, rng: Generator) -> np.ndarray:
    """Softness, and the veiling glare that surrounds a bright source. Both keep the flux."""
    height, width = radiance.shape[:2]
    solid_angles = row_solid_angles(height, width).astype(np.float32)[:, None, None]
    flux = cv2.GaussianBlur(radiance * solid_angles, (0, 0), rng.uniform(0.3, 0.6))
    share, falloff = log_uniform(rng, 0.002, 0.04), rng.uniform(0.35, 0.8)
    levels = [flux]
    for _ in range(5):
        levels.append(cv2.pyrDown(levels[-1]))
    glare = np.zeros_like(levels[-1])
    for level in range(5, 0, -1):
        glare = cv2.pyrUp(glare + share * falloff**level * levels[level])
    kept = 1 - share * sum(falloff**level for level in range(1, 6))
    return (kept * flux + glare * np.minimum(1, solid_angles / (0.3 * solid_angles.max()))) / solid_angles
