"""A panorama of a stage in a fraction of a second: sharp textures, sources and sun shadows over smoothed shading.

The network needs thousands of different scenes, not exact ones. `tools.rooms` is the exact renderer.
"""

from functools import cache

import cv2
import numba
import numpy as np
from numpy.random import Generator

from panorama_hdr.photometry.sphere import latlong_directions, row_solid_angles
from tools.panoramas import rays
from tools.panoramas.rays import Triple, World, along, compiled, dot, scaled, times
from tools.panoramas.sky import HEIGHT
from tools.panoramas.stage import LAMP, SOLID, Stage, log_uniform

SOURCE_SAMPLES, BOUNCE_SAMPLES = 4, 3  # per pixel at half resolution
LAMP_SUBPIXELS = 4


def render(stage: Stage, position_m: np.ndarray, rng: Generator) -> np.ndarray:
    """Lat-long radiance [HEIGHT, 2·HEIGHT, 3] at a point."""
    shapes = np.stack(stage.shapes)
    bounds = np.full((6, -(-len(shapes) // 32) * 32), 1e6, np.float32)  # whole vectors, padded with empty boxes
    bounds[:, : len(shapes)] = np.hstack([shapes["low"], shapes["high"]]).T
    entries = np.zeros(bounds.shape[1], np.float32)
    cube = np.random.default_rng(0).standard_normal((rays.NOISE_SIDE,) * 3).clip(-2, 2)
    sources = np.flatnonzero(shapes["kind"] != SOLID)
    world = shapes, bounds, entries, entries.view(np.int32), sources, cube, stage.towards_sun.astype(float)
    origin, sunlight = tuple(position_m), stage.sunlight.astype(float)

    soft_sky = cv2.resize(stage.surroundings, (32, 16), interpolation=cv2.INTER_AREA)
    direct, bounced, faces = _shade(
        world, soft_sky, sunlight, origin, _directions(HEIGHT // 2), int(rng.integers(1 << 31))
    )
    radius = 9 if stage.enclosed else 4
    shading = _smoothed(direct + _smoothed(_smoothed(bounced, faces, radius), faces, radius // 2), faces, 2)
    fine = _directions(HEIGHT * LAMP_SUBPIXELS)
    sharp, mirrored = _compose(
        world, _with_sun(stage), stage.surroundings, sunlight, origin, _directions(HEIGHT), fine, shading, faces
    )
    blur = log_uniform(rng, 1.5, 9)
    return sharp + cv2.GaussianBlur(mirrored, (0, 0), blur / 1.5, sigmaY=blur)


@cache
def _directions(height: int) -> np.ndarray:
    return latlong_directions(height, 2 * height).astype(np.float32)


def _with_sun(stage: Stage) -> np.ndarray:
    row, column = np.unravel_index((_directions(HEIGHT) @ stage.towards_sun).argmax(), (HEIGHT, 2 * HEIGHT))
    sky = stage.surroundings.copy()
    sky[row, column] += stage.sunlight / row_solid_angles(HEIGHT, 2 * HEIGHT)[row]
    return sky


@compiled
def _face(world: World, index: int, normal: Triple) -> int:
    """A label shared by the points whose shading may be averaged."""
    return 8 * index + (0 if world[0][index].round else 3 + round(dot(normal, (1.0, 2.0, 3.0))))


@numba.njit(fastmath=True, error_model="numpy")
def _shade(
    world: World, sky: np.ndarray, sunlight: np.ndarray, origin: Triple, directions: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    np.random.seed(seed)
    direct, bounced = np.zeros_like(directions), np.zeros_like(directions)
    faces = np.full(directions.shape[:2], -1, np.int32)
    for y, x in np.ndindex(faces.shape):
        direction = scaled(directions[y, x], 1.0)
        index, distance_m, normal = rays.nearest(world, origin, direction)
        if index >= 0 and world[0][index].kind == SOLID:
            faces[y, x] = _face(world, index, normal)
            point = along(along(origin, direction, distance_m), normal, 2e-3)
            for _ in range(SOURCE_SAMPLES):
                sample = rays.source_irradiance(world, sky, point, normal)
                direct[y, x] = along(direct[y, x], sample, 1 / SOURCE_SAMPLES)
            for _ in range(BOUNCE_SAMPLES):
                sample = rays.bounced_irradiance(world, sky, sunlight, point, normal)
                bounced[y, x] = along(bounced[y, x], sample, 1 / BOUNCE_SAMPLES)
    return direct, bounced, faces


@numba.njit(fastmath=True, error_model="numpy")
def _smoothed(light: np.ndarray, faces: np.ndarray, radius: int) -> np.ndarray:
    """A box filter, across and then down, that all but ignores other faces."""
    height, width = faces.shape
    for down in (0, 1):
        source, light = light, np.empty_like(light)
        for y, x in np.ndindex(height, width):
            total, weights = (0.0, 0.0, 0.0), 0.0
            for step in range(-radius, radius + 1):
                v, u = min(max(y + step * down, 0), height - 1), (x + step * (1 - down)) & width - 1
                weight = 1.0 if faces[v, u] == faces[y, x] else 0.02 * (faces[v, u] >= 0)
                total, weights = along(total, source[v, u], weight), weights + weight
            light[y, x] = scaled(total, 1 / weights)
    return light


@numba.njit(fastmath=True, error_model="numpy")
def _compose(
    world: World,
    sky: np.ndarray,
    sunless_sky: np.ndarray,
    sunlight: np.ndarray,
    origin: Triple,
    directions: np.ndarray,
    fine_directions: np.ndarray,
    shading: np.ndarray,
    faces: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and the mirror images of the sources in glossy surfaces."""
    picture, mirrored = np.zeros_like(directions), np.zeros_like(directions)
    height, width = directions.shape[:2]
    near_lamp = np.zeros((height, width), np.bool_)
    for y, x in np.ndindex(height, width):
        direction = scaled(directions[y, x], 1.0)
        index, distance_m, normal = rays.nearest(world, origin, direction)
        point, shape = along(along(origin, direction, distance_m), normal, 2e-3), world[0][index]
        if index < 0 or shape.kind != SOLID:
            if index >= 0 and shape.kind == LAMP:
                near_lamp[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = True
            else:
                picture[y, x] = rays.emitted(world, sky, index, point, direction)
            continue
        face, irradiance, weights = _face(world, index, normal), (0.0, 0.0, 0.0), 1e-9
        for i, j in np.ndindex(2, 2):
            v, u = min(max((y - 1) // 2 + i, 0), height // 2 - 1), ((x - 1) // 2 + j) % (width // 2)
            weight = 1.0 if faces[v, u] == face else 1e-3 * (faces[v, u] >= 0)
            irradiance, weights = along(irradiance, shading[v, u], weight), weights + weight
        irradiance = scaled(irradiance, 1 / weights)
        if sunlight[1] > 0:
            irradiance = along(irradiance, sunlight, rays.sun_cosine(world, point, normal))
        picture[y, x] = scaled(times(irradiance, rays.albedo(world, index, point)), 1 / np.pi)
        if shape.gloss:
            cosine = -dot(direction, normal)
            reflected = along(direction, normal, 2 * cosine)
            index, distance_m, _ = rays.nearest(world, point, reflected)
            source = rays.emitted(world, sunless_sky, index, along(point, reflected, distance_m), reflected)
            fresnel = 0.04 + 0.5 * (1 - cosine) ** 5  # Schlick's term, dulled by roughness
            mirrored[y, x] = scaled(source, min(shape.mirror + shape.gloss * fresnel, 1.0))
    for y, x in np.ndindex(height, width):  # lamps are small and bright, so their outline is sampled finely
        for step in range(LAMP_SUBPIXELS**2 * near_lamp[y, x]):
            i, j = divmod(step, LAMP_SUBPIXELS)
            direction = scaled(fine_directions[y * LAMP_SUBPIXELS + i, x * LAMP_SUBPIXELS + j], 1.0)
            index, _, _ = rays.nearest(world, origin, direction)
            if index >= 0 and world[0][index].kind == LAMP:
                lamp = rays.emitted(world, sky, index, origin, direction)
                picture[y, x] = along(picture[y, x], lamp, 1 / LAMP_SUBPIXELS**2)
    return picture, mirrored
