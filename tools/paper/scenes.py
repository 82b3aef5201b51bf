"""Finding the scenes in a folder, with their splits and HDR truth."""

from dataclasses import dataclass
from pathlib import Path

from mono_hdr_gs.capture.brackets import brackets
from mono_hdr_gs.capture.loading import find_poses, load_capture
from panorama_hdr.errors import InputError

HOLDOUT = 8
_TRUTH_FOLDERS = (("truth/hdr_train", "truth/hdr"), ("exr", "exr"), ("train_hdr", "test_hdr"))
_MAX_DEPTH = 2  # data_hdr/synthetic/bear


@dataclass(frozen=True)
class Scene:
    folder: Path
    holdout: int | None  # None if it has a split of its own
    has_brackets: bool
    training_truth: Path | None
    test_truth: Path | None

    @property
    def multi_exposure(self) -> Path | None:
        """The capture with several exposures: the scene itself, or a generated room's second one."""
        return self.folder if self.has_brackets else next(filter(Path.is_dir, [self.folder / "bracket"]), None)


def find_scenes(folders: list[Path]) -> dict[str, Scene]:
    """By name. Each folder is a scene, or has scenes in it."""
    scenes: dict[str, Scene] = {}
    for folder in folders:
        if not (found := _scenes_in(folder.resolve(), _MAX_DEPTH)):
            raise InputError(f"{folder}: holds no scene with poses")
        for scene in found:
            if scenes.setdefault(scene.folder.name, scene) != scene:
                raise InputError(f"{scene.folder}: another scene has the same name; give them separate tables")
    return scenes


def _scenes_in(folder: Path, depth: int) -> list[Scene]:
    if not (poses := find_poses(folder, whole_brackets=True)):
        children = sorted(child for child in folder.glob("[!.]*") if child.is_dir()) if depth else []
        return [scene for child in children for scene in _scenes_in(child, depth - 1)]
    survey = load_capture(folder, None, lambda note: None, poses=poses).survey
    training, test = (
        next(filter(Path.is_dir, (folder / name for name in names)), None)
        for names in zip(*_TRUTH_FOLDERS, strict=True)
    )
    return [
        Scene(folder, None if survey.test_views else HOLDOUT, bool(brackets(survey.training_photos)), training, test)
    ]
