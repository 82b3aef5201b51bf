"""Training settings: the presets in configs/, a user's own file, and the size of the capture."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from mono_hdr_gs.capture.survey import Survey
from panorama_hdr.errors import InputError

MAX_STEPS, MAX_GAUSSIANS = 10_000_000, 20_000_000
MAX_CONFIG_BYTES = 100_000

# A preset's `base_` figures are for a capture of this size. Together they grow no faster than the photos do.
_BASE_PHOTOS, _STEPS_EXPONENT = 50, 0.6
_BASE_PIXELS, _GAUSSIANS_EXPONENT = 20e6, 0.4

_PACKAGE = Path(__file__).parents[1]
_PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # in a checkout


def _within(low: float, high: float) -> Any:
    return field(metadata={"range": (low, high)})


def _one_of(*choices: str) -> Any:
    return field(metadata={"choices": choices})


@dataclass(frozen=True)
class Recipe:
    """configs/default.toml explains each setting."""

    steps: int = _within(1, MAX_STEPS)
    gaussians: int = _within(100, MAX_GAUSSIANS)
    max_photo_px: int = _within(16, 32768)
    sh_degree: int = _within(0, 3)
    ssim_weight: float = _within(0, 1)
    shrink_factors: tuple[float, ...] = _within(1, 64)
    shrink_until: tuple[float, ...] = _within(0, 1)
    seed_share: float = _within(0.01, 1)
    densify_until: float = _within(0, 1)
    prune_weight_px: float = _within(0, 100)
    mean_rate: float = _within(1e-9, 1)
    final_mean_rate: float = _within(1e-9, 1)
    rotation_rate: float = _within(0, 1)
    scale_rate: float = _within(0, 1)
    opacity_rate: float = _within(0, 1)
    colour_rate: float = _within(0, 1)
    harmonics_rate: float = _within(0, 1)
    response_rate: float = _within(0, 0.1)
    balance_rate: float = _within(0, 0.1)
    pose_rate: float = _within(0, 0.1)
    final_rate_share: float = _within(1e-3, 1)
    background: float = _within(0, 1)
    seed: int = _within(0, 2**32)
    scene: str = _one_of("gaussians", "field")
    converters: str = _one_of("physical", "paper", "plain")
    hdr_weight: float = _within(0, 100)
    peak_weight: float = _within(0, 100)
    loop_weight: float = _within(0, 100)
    l2h_rate: float = _within(0, 1)
    h2l_rate: float = _within(0, 1)
    field_cells: int = _within(16, 2048)
    field_rays: int = _within(64, 2**20)
    field_rate: float = _within(0, 1)

    def easing(self, step: int) -> float:
        """The share of the learning rates that is left."""
        return self.final_rate_share ** ((step / self.steps) ** 4)


_FIELDS = {setting.name: setting for setting in fields(Recipe)}
_SCALED = {"base_steps": "steps", "base_gaussians": "gaussians"}
_SINCE_FORMAT_3 = list(_FIELDS)[list(_FIELDS).index("scene") :]


def read_settings(preset: str, config: Path | None, steps: int | None) -> dict[str, Any]:
    """The default settings, replaced in turn by the preset's, the file's and `steps`."""
    presets = {path.stem: path for path in _PRESETS.glob("*.toml")}
    if preset not in presets:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(sorted(presets))}")
    settings: dict[str, Any] = {}
    for path in filter(None, (presets["default"], presets[preset], config)):
        settings |= _read(path)
    if steps is not None:
        settings["steps"] = _checked("--steps", "steps", steps)
    return settings


def load_recipe(
    survey: Survey, preset: str = "default", config: Path | None = None, steps: int | None = None
) -> Recipe:
    """`read_settings`, sized to the capture."""
    settings = read_settings(preset, config, steps)
    cameras = [view.camera for view in survey.training_views]
    pixels = sum(c.width * c.height / c.excess_over(settings["max_photo_px"]) ** 2 for c in cameras)
    scaled_steps = settings.pop("base_steps") * max(1, len(cameras) / _BASE_PHOTOS) ** _STEPS_EXPONENT
    scaled_gaussians = settings.pop("base_gaussians") * (pixels / _BASE_PIXELS) ** _GAUSSIANS_EXPONENT
    settings.setdefault("steps", min(round(scaled_steps), MAX_STEPS))
    settings.setdefault("gaussians", min(max(round(scaled_gaussians), 100), MAX_GAUSSIANS))
    return stored_recipe(config or _PRESETS / f"{preset}.toml", settings)


def stored_recipe(source: Path, settings: Mapping[str, Any]) -> Recipe:
    """A recipe from a complete set of settings. Runs of format 1 did not refine poses."""
    defaults = _read(_PRESETS / "default.toml")
    settings = {"pose_rate": 0, **{name: defaults[name] for name in _SINCE_FORMAT_3}, **settings}
    if odd := set(settings) ^ set(_FIELDS):
        raise InputError(f"{source}: the recipe's settings are wrong: {', '.join(sorted(odd))}")
    recipe = Recipe(**{name: _checked(source, name, value) for name, value in settings.items()})
    if len(recipe.shrink_factors) != len(recipe.shrink_until) + 1:
        raise InputError(f"{source}: shrink_factors needs one more value than shrink_until has")
    if any(a > b for a, b in pairwise(recipe.shrink_until)):
        raise InputError(f"{source}: shrink_until must rise")
    if recipe.scene == "field" and recipe.converters == "physical":
        raise InputError(f"{source}: a field needs the paper's converters; start from --preset paper-nerf")
    return recipe


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_CONFIG_BYTES:,} bytes for a settings file")
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid UTF-8 TOML: {error}") from error
    return {name: _checked(path, name, value) for name, value in settings.items()}


def _checked(source: Path | str, name: str, value: Any) -> Any:
    setting = _FIELDS.get(_SCALED.get(name, name))
    if setting is None:
        similar = difflib.get_close_matches(name.lower(), [*_FIELDS, *_SCALED], 1)
        raise InputError(f"{source}: unknown setting {name!r}" + (f"; did you mean {similar[0]}?" if similar else ""))
    if choices := setting.metadata.get("choices"):
        if (word := str(value).strip().casefold()) not in choices:
            raise InputError(f"{source}: {name} must be one of {', '.join(choices)}, not {str(value)[:40]!r}")
        return word
    (low, high), listed, whole = setting.metadata["range"], setting.type not in (int, float), setting.type is int
    values = value if listed and isinstance(value, list | tuple) else [value]
    fits = all(type(x) in (int, float) and low <= x <= high and not (whole and x % 1) for x in values)
    if not fits or listed != (values is value) or len(values) > 16:
        kind = "a list of at most 16 numbers" if listed else "a whole number" if whole else "a number"
        raise InputError(f"{source}: {name} must be {kind} from {low:,} to {high:,}, not {str(value)[:40]!r}")
    return tuple(map(float, values)) if listed else int(value) if whole else float(value)
