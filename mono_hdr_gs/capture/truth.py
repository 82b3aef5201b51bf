"""HDR ground truth for a capture's views, which is read only when the user names its folder."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import PictureStore, on_pinhole
from mono_hdr_gs.capture.survey import Part, View
from mono_hdr_gs.raster.interface import Pinhole
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, read_hdr
from panorama_hdr.files.photos import upright


def truth_paths(folder: Path, views: Iterable[View]) -> list[Path]:
    """Each view's EXR: named after its photo, or after the pose of a bracket, or as its dataset names it."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    paths = []
    for view in views:
        stem = str(PurePosixPath(view.name).with_suffix(""))
        choices = [folder / f"{name}.exr" for name in (view.name, stem, re.sub(r"_\d$", "", stem))]
        choices += [place / view.truth for place in (folder, folder.parent) if view.truth]
        if not (path := next(filter(Path.is_file, choices), None)):
            raise InputError(
                f"{choices[-1 if view.truth else 1]}: no such file; --hdr-truth needs an EXR for each view"
            )
        paths.append(path)
    return paths


def read_truth(path: Path, height: int, width: int) -> HdrImage:
    """The picture at the size of its view, to which a larger one of the same shape is averaged down."""
    image = read_hdr(path)
    radiance, (rows, columns) = np.maximum(image.radiance, 0), image.radiance.shape[:2]
    if columns < width or abs(columns * height - rows * width) > columns:
        raise InputError(f"{path}: the picture is {columns}x{rows}, but the view is {width}x{height}")
    if not radiance.any():
        raise InputError(f"{path}: the picture is black")
    return HdrImage(cv2.resize(radiance, (width, height), interpolation=cv2.INTER_AREA), image.absolute, "perspective")


class TruthStore(PictureStore):
    """Radiance [3, H, W] for each training view and level."""

    def __init__(self, cameras: Sequence[Sequence[Pinhole]], folder: Path, paths: dict[str, Path]) -> None:
        super().__init__(cameras, folder, 3, np.float32)
        self._paths, self.absolute = paths, True
        self._means: dict[str, float] = {}

    @cached_property
    def typical(self) -> float:
        """The median of the pictures' geometric means, once they have been read."""
        return median(self._means.values())

    def prepare(self, photo: View, parts: Sequence[tuple[Part, list[tuple[int, int]]]]) -> Iterable[list[NDArray]]:
        size = (photo.camera.height, photo.camera.width)[:: -1 if photo.turned_by > 4 else 1]
        truth = read_truth(self._paths[photo.name], *size)
        self.absolute &= truth.absolute
        self._means[photo.name] = float(np.exp(np.log(truth.radiance[::4, ::4] + 1e-3 * truth.radiance.mean()).mean()))
        for part, sizes in parts:
            radiance = on_pinhole(upright(truth.radiance, photo.turned_by), photo.camera, part.face, cv2.INTER_LINEAR)
            yield [np.stack(cv2.split(cv2.resize(radiance, size, interpolation=cv2.INTER_AREA))) for size in sizes]
