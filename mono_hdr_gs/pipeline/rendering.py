"""The public function that renders a run's views, as stills or as a video."""

from contextlib import suppress
from pathlib import Path

from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.output.camera_path import CameraPath, path_views, read_camera_path
from mono_hdr_gs.output.orbit import FRAMES, orbit_views
from mono_hdr_gs.output.sequences import display_light, write_stills, write_video
from mono_hdr_gs.raster.devices import memory_errors_explained
from mono_hdr_gs.scene.manifest import read_manifest
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import PrimariesName, check_primaries
from panorama_hdr.files.ultra_hdr import write_ultra_hdr
from panorama_hdr.progress import Reporter, quiet

ORBIT_FPS, ORBIT_SECONDS, PHOTOS_FPS = 30, 8, 2
_VIDEO, _JPEG = ".mp4", (".jpg", ".jpeg")
_OTHER_FILES = (".avi", ".exr", ".gif", ".hdr", ".m4v", ".mkv", ".mov", ".png", ".webm")


@memory_errors_explained()
def render_views(
    run: Run,
    views: str | Path | CameraPath,
    out: Path | str,
    ev: float = 0.0,
    report: Reporter = quiet,
    *,
    hdr: bool = False,
    primaries: PrimariesName = "rec709",
) -> list[Path]:
    """Renders views into a folder, a video or one still, and returns the paths written.

    Args:
        run: A loaded run.
        views: "test", "train", "orbit", a `CameraPath`, or the file of one.
        out: A folder for STEM.exr and STEM.png of each view; FILE.mp4; or FILE.jpg for one view in Ultra HDR.
        ev: Brightens everything but the EXRs, in stops.
        report: Is told of progress.
        hdr: Makes a video HDR10, and adds STEM.jpg in Ultra HDR to a folder.
        primaries: Those of the EXRs.
    """
    path = Path(out)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in _OTHER_FILES:
        raise InputError(f"{path}: --out must be a folder, FILE.mp4 or FILE.jpg")
    check_primaries(path if suffix in (_VIDEO, *_JPEG) else path / "STEM.exr", primaries)
    _protect_capture(run, path)
    chosen, fps = _chosen_views(run, views, suffix == _VIDEO)
    if suffix == _VIDEO:
        write_video(run, chosen, path, fps, ev, hdr, report)
    elif suffix not in _JPEG:
        return write_stills(run, chosen, path, ev, hdr, primaries, report)
    elif len(chosen) == 1:
        write_ultra_hdr(path, display_light(run, chosen[0], ev))
    else:
        raise InputError(f"{path}: a JPEG holds one view, not {len(chosen)}; give a folder and --hdr for one of each")
    return [path]


def _chosen_views(run: Run, views: str | Path | CameraPath, for_video: bool) -> tuple[tuple[View, ...], float]:
    """The views, and their frame rate."""
    survey = run.survey
    if views == "test" and not survey.test_views:
        raise InputError(f"{run.name}: has no test views; train with --holdout N, or render --views train or orbit")
    if views in ("test", "train"):
        return survey.test_views if views == "test" else survey.training_photos, PHOTOS_FPS
    if views == "orbit":
        return orbit_views(survey, ORBIT_FPS * ORBIT_SECONDS if for_video else FRAMES), ORBIT_FPS
    if not isinstance(views, CameraPath):
        if Path(views).suffix.lower() != ".json" and not Path(views).is_file():
            raise InputError(f"--views must be test, train, orbit or PATH.json, not {str(views)!r}")
        views = read_camera_path(views, survey.up)
    return path_views(views), views.fps


def _protect_capture(run: Run, out: Path) -> None:
    place = out.resolve()
    if place.is_relative_to(Path(run.photo_folder).resolve()) and not place.is_relative_to(Path(run.name).resolve()):
        raise InputError(f"{out}: is among the capture's photos, which renders would replace or join")
    capture = None
    with suppress(InputError):  # a run need not be on disk
        capture = Path(read_manifest(Path(run.name)).capture_folder)
    if capture and capture.is_file() and place.is_file() and place.samefile(capture):
        raise InputError(f"{out}: is the video that this run was trained on; choose another --out")
