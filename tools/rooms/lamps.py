"""Light fittings. Ceiling fittings take a site on the ceiling; `flux_lm` is what each one emits."""

import numpy as np

from panorama_hdr.photometry.luminance import luminance_cd_m2
from tools.rooms.meshes import Mesh, ball, disc, lathe, panel, rod
from tools.rooms.room import Site
from tools.rooms.textures import BRASS, CHARCOAL, WHITE


def ceiling_panel(site: Site, side_m: float, flux_lm: float, warmth: float) -> None:
    site.block((side_m + 0.06, 0.04, side_m + 0.06), (0, -0.04, 0), WHITE)
    _glow(site.at(0, -0.042, 0), "panel", panel(side_m, side_m).moved(pitch_deg=90), flux_lm, warmth)


def downlight(site: Site, flux_lm: float, warmth: float) -> None:
    site.add(rod(0.085, 0.02), CHARCOAL, (0, -0.02, 0))
    _glow(site.at(0, -0.022, 0), "downlight", disc(0.06), flux_lm, warmth)


def pendant(site: Site, drop_m: float, shade: np.ndarray | None, flux_lm: float, warmth: float) -> None:
    """A dome of albedo `shade` that shines down or, without one, an opal globe."""
    site.add(rod(0.055, 0.025), CHARCOAL, (0, -0.025, 0))
    site.add(rod(0.006, drop_m), CHARCOAL, (0, -drop_m, 0))
    site.add(rod(0.028, 0.07), BRASS, (0, -drop_m - 0.01, 0))
    if shade is None:
        _glow(site.at(0, -drop_m - 0.12, 0), "pendant", ball(0.12), flux_lm, warmth)
        return
    polar = np.linspace(0, np.pi / 2, 9)
    site.add(lathe(0.18 * np.stack([np.sin(polar), np.cos(polar) - 1], axis=1)), shade, (0, -drop_m, 0))
    _glow(site.at(0, -drop_m - 0.178, 0), "pendant", disc(0.17), flux_lm, warmth)


def standing_lamp(site: Site, height_m: float, flux_lm: float, warmth: float) -> None:
    site.add(rod(0.12, 0.02), CHARCOAL)
    site.add(rod(0.012, height_m - 0.2), BRASS)
    shade = lathe([(0, 0), (0.12, 0), (0.18, -0.26), (0, -0.26)])
    _glow(site.at(0, height_m, 0), "standing lamp", shade, flux_lm, warmth)


def _glow(site: Site, kind: str, mesh: Mesh, flux_lm: float, warmth: float) -> None:
    """A Lambertian source, whose flux is π × area × luminance. `warmth` 0 is white and 1 is orange."""
    tint = np.array([1, 1 - 0.25 * warmth, 1 - 0.55 * warmth])
    site.light(kind, mesh, tint / luminance_cd_m2(tint) * flux_lm / (np.pi * mesh.area_m2))
