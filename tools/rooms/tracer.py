"""Path trace a room with Mitsuba."""

from dataclasses import dataclass, replace
from typing import Any

import mitsuba as mi
import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.photometry.luminance import luminance_cd_m2
from tools.rooms.denoise import smooth_shading
from tools.rooms.meshes import Mesh, joined
from tools.rooms.room import Room, Surface
from tools.rooms.views import View

PASS_SAMPLES = 16
MAX_ALBEDO = 0.88
SKY_DISTANCE_M = 1000.0
# Roulette ends paths without bias, so no depth limit has to cut light off.
PATHS = {"type": "path", "max_depth": -1, "rr_depth": 3}


@dataclass(frozen=True)
class Frame:
    view: View
    radiance: np.ndarray  # (height, width, 3), Radiance units
    distance_m: np.ndarray  # (height, width), along each ray


class Tracer:
    def __init__(self, room: Room, variant: str = "scalar_rgb") -> None:
        offered = [name for name in mi.variants() if name.endswith("_rgb")]
        if variant not in offered:
            raise InputError(f"--variant {variant} is not one of Mitsuba's RGB variants: {', '.join(offered)}")
        try:
            mi.set_variant(variant)
        except ImportError as error:
            raise InputError(f"--variant {variant} cannot run here, but scalar_rgb can: {error}") from error
        self.scene: Any = mi.load_dict(describe(room))
        self._integrators = [
            mi.load_dict(integrator)
            for integrator in (
                PATHS,
                {"type": "path", "max_depth": 1},
                {"type": "aov", "aovs": "a:albedo,n:sh_normal,d:depth"},
            )
        ]

    def render(self, view: View, samples: int, seed: int) -> Frame:
        """Only the light arriving at surfaces is denoised: textures, lamps and sky stay as traced."""
        sensor = _sensor(view)
        pairs = -(-samples // (2 * PASS_SAMPLES))  # two independent halves reveal the noise
        passes = [self._trace(sensor, 2 * pairs * seed + index) for index in range(2 * pairs)]
        halves = np.mean(np.reshape(passes, (pairs, 2, view.height, view.width, -1)), axis=0)
        total, emitted, albedo, normal, depth_m = np.split(halves, [3, 6, 9, 12], axis=-1)
        albedo, normal = albedo.mean(axis=0), normal.mean(axis=0)
        shading = np.maximum(total - emitted, 0) / np.maximum(albedo, 1e-4)
        distance_m = np.where(normal.any(axis=-1), depth_m.mean(axis=0)[..., 0], SKY_DISTANCE_M)
        smooth = smooth_shading(shading, normal, view.directions() * distance_m[..., None], albedo.any(axis=-1))
        return Frame(view, (emitted.mean(axis=0) + albedo * smooth).astype(np.float32), distance_m)

    def _trace(self, sensor: Any, seed: Any) -> np.ndarray:
        """One seed gives every integrator the same camera rays, so their layers subtract and divide exactly."""
        layers = [
            np.array(mi.render(self.scene, sensor=sensor, integrator=integrator, seed=seed))
            for integrator in self._integrators
        ]
        return np.concatenate([layers[0], layers[1], layers[2][..., -7:]], axis=-1)


def describe(room: Room) -> dict[str, Any]:
    """Mitsuba's description of the room. Each source is sampled in proportion to the flux it sends in."""
    mesh, atlas = _pack(room.surfaces)
    reflectance = {"type": "bitmap", "bitmap": mi.Bitmap(atlas), "raw": True}
    material = {"type": "twosided", "bsdf": {"type": "diffuse", "reflectance": reflectance}}
    scene = {"type": "scene", "surfaces": _shape(mesh, bsdf=material)}
    for index, lamp in enumerate(room.lamps):
        flux_lm = np.pi * lamp.mesh.area_m2 * float(luminance_cd_m2(lamp.radiance))
        emitter = {"type": "area", "radiance": _rgb(lamp.radiance), "sampling_weight": flux_lm}
        scene[f"lamp_{index}"] = _shape(lamp.mesh, emitter=emitter, bsdf={"type": "diffuse", "reflectance": 0.0})
    scene["outdoors"] = {
        "type": "envmap",
        "bitmap": mi.Bitmap(room.outdoors.astype(np.float32)),
        "to_world": mi.ScalarTransform4f().rotate([0, 1, 0], 180),  # Mitsuba centres its maps on +z
        "sampling_weight": np.pi * room.window_area_m2 * float(luminance_cd_m2(room.outdoors).mean()),
    }
    if room.sun:
        scene["sun"] = {
            "type": "directional",
            "direction": room.sun.direction.tolist(),
            "irradiance": _rgb(room.sun.irradiance),
            "sampling_weight": room.window_area_m2 * float(luminance_cd_m2(room.sun.irradiance)) / 2,
        }
    return scene


def _pack(surfaces: list[Surface]) -> tuple[Mesh, np.ndarray]:
    """One mesh and one atlas of stacked textures, which spares vectorised variants a branch per material."""
    textures = {id(s.albedo): s.albedo if s.albedo.ndim == 3 else s.albedo[None, None] for s in surfaces}
    width, height = max(t.shape[1] for t in textures.values()), 0
    corners, x, y = {}, 0, 0
    for key, texture in sorted(textures.items(), key=lambda item: -len(item[1])):
        if x + texture.shape[1] > width:
            x, y = 0, height
        corners[key] = (x, y)
        x, height = x + texture.shape[1], max(height, y + len(texture))
    atlas = np.zeros((height, width, 3), np.float32)
    for key, (x, y) in corners.items():
        atlas[y : y + len(textures[key]), x : x + textures[key].shape[1]] = textures[key]

    def remapped(surface: Surface) -> Mesh:
        # From the first texel's centre to the last, so that neighbours in the atlas never bleed in.
        span = np.array(textures[id(surface.albedo)].shape[1::-1]) - 1
        return replace(surface.mesh, uv=(surface.mesh.uv * span + corners[id(surface.albedo)] + 0.5) / (width, height))

    return joined([remapped(surface) for surface in surfaces]), np.clip(atlas, 0.01, MAX_ALBEDO)


def _shape(mesh: Mesh, **plugins: dict[str, Any]) -> Any:
    properties = mi.Properties()
    for name, plugin in plugins.items():
        properties[name] = mi.load_dict(plugin)
    shape: Any = mi.Mesh(properties)
    fields = (values.astype(np.float32) for values in (mesh.points, mesh.normals, mesh.uv))
    shape.from_fields(mesh.faces.astype(np.uint32), *fields)
    return shape


def _rgb(values: np.ndarray) -> dict[str, Any]:
    return {"type": "rgb", "value": values.tolist()}


def _sensor(view: View) -> Any:
    to_world = np.eye(4)
    to_world[:3, :3] = view.camera_to_world * np.array([-1, -1, 1])  # Mitsuba's axes are left, up and forward
    to_world[:3, 3] = view.position_m
    return mi.load_dict(
        {
            "type": "perspective",
            "fov": float(np.degrees(2 * np.arctan(view.width / 2 / view.focal_px))),
            "near_clip": 1e-3,
            "to_world": mi.ScalarTransform4f(to_world.tolist()),
            "film": {"type": "hdrfilm", "width": view.width, "height": view.height, "rfilter": {"type": "box"}},
            # Unlike the random samplers', its camera rays do not depend on how long earlier paths were.
            "sampler": {"type": "ldsampler", "sample_count": PASS_SAMPLES},
        }
    )
