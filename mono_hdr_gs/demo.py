"""The whole job on the small rendered room that ships in the package."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from mono_hdr_gs.evaluate import Scores, evaluate_run
from mono_hdr_gs.lighting.illuminance import SceneLux
from mono_hdr_gs.pipeline.fit import train
from mono_hdr_gs.pipeline.rendering import render_views
from mono_hdr_gs.pipeline.results import export_ply, measure_lux, render_panorama
from mono_hdr_gs.raster.devices import DeviceName
from mono_hdr_gs.scene.manifest import MANIFEST, read_manifest
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.hdr import write_hdr
from panorama_hdr.files.photos import write_png
from panorama_hdr.progress import Reporter, quiet

CAPTURE = Path(__file__).parent / "demo_capture"


@dataclass(frozen=True)
class DemoResult:
    scores: Scores
    reading: SceneLux
    true_lux: float  # by path tracing
    true_lux_below_clip: float  # the part of it that the photos could record


def run_demo(
    out: Path | str, device: DeviceName | None = None, report: Reporter = quiet, steps: int | None = None
) -> DemoResult:
    """Writes run/, views/, scene.ply, panorama.exr and .png, and lux.json into `out`: a new folder, or a demo's."""
    folder = Path(out)
    started = (folder / "run" / MANIFEST).exists()
    is_demo = started and Path(read_manifest(folder / "run").capture_folder).name == CAPTURE.name
    if not is_demo and (started or any(path.name != "run" for path in folder.glob("*"))):
        raise InputError(f"{folder}: already holds other files; choose another --out")
    run = train(CAPTURE, folder / "run", holdout=8, steps=steps, device=device, resume=True, report=report)
    render_views(run, "test", folder / "views", report=report)
    export_ply(run, folder / "scene.ply", report=report)

    probe = json.loads((CAPTURE / "truth.json").read_bytes())["probes"][0]
    panorama = render_panorama(run, probe["position"], up=probe["normal"])
    write_hdr(folder / "panorama.exr", panorama)
    write_png(folder / "panorama.png", run.converters.photograph(panorama.radiance, 1 / run.radiance_scale))
    result = DemoResult(
        evaluate_run(run, scene=CAPTURE),
        measure_lux(run, probe["position"], normal=probe["normal"]),
        probe["lux"],
        probe["lux"] * (1 - probe["share_of_lux_lost_by_clipping"]),
    )
    with atomic_path(folder / "lux.json") as temporary:
        truth = {"true_lux": result.true_lux, "true_lux_below_clip": result.true_lux_below_clip}
        temporary.write_text(json.dumps(asdict(result.reading) | truth, indent=1) + "\n")
    return result
