"""Finding a capture's photos and masks, however they have been renamed or moved since posing."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from panorama_hdr.errors import InputError
from panorama_hdr.files.tables import folded

MAX_PHOTOS = 20_000
LINEAR_SUFFIXES = {".exr", ".hdr"}
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif", *LINEAR_SUFFIXES}
_MASK_TAG = re.compile(r"[._-]mask(?=\.\w+$)", re.IGNORECASE)
_USUAL = "images", "input", "input_images"
_MAX_ENTRIES = 500_000
_NOT_PHOTOS = {"masks", "__macosx", "@eadir"}  # the last two are what archivers and file servers leave


def child(folder: Path, name: str) -> Path:
    """The entry of that name in any letter case, or else where it would be."""
    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    return next((entry for entry in sorted(folder.iterdir()) if entry.name.casefold() == name), folder / name)


def photo_folder(scene: Path, images: Path | None, stated: Path | None = None) -> Path:
    """`images` is the user's choice, inside the scene or anywhere. `stated` is where the poses say the photos are."""
    if images is not None:
        if not (chosen := next(filter(Path.is_dir, (scene / images, images)), None)):
            raise InputError(f"{scene / images}: no such folder")
        return chosen
    usual = next(filter(Path.is_dir, filter(None, (stated, *(child(scene, name) for name in _USUAL)))), None)
    if not usual and (downsized := sorted(path.name for path in scene.glob("images_*") if path.is_dir())):
        raise InputError(f"{scene / 'images'}: no such folder; to use another, add --images {downsized[0]}")
    return usual or scene


def list_photos(folder: Path) -> list[str]:
    """The names of the photos in and below `folder`, sorted. Hidden files and earlier runs are left out."""
    names, visited, entries = list[str](), set(), 0
    for parent, folders, files in os.walk(folder, followlinks=True):
        entries += len(folders) + len(files)
        if entries > _MAX_ENTRIES or len(names) > 2 * MAX_PHOTOS:
            raise InputError(f"{folder}: holds too many files; a capture may have {MAX_PHOTOS:,} photos")
        here, real = Path(parent), Path(parent).resolve()
        if real in visited or (here != folder and ("run.json" in files or ".lock" in files)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name.casefold() not in _NOT_PHOTOS)
        photos = (name for name in files if name[0] != "." and Path(name).suffix.lower() in PHOTO_SUFFIXES)
        names += [(here / name).relative_to(folder).as_posix() for name in photos]
    return sorted(names)


class NameIndex:
    """Matches a name to a file, forgiving letter case, the encoding of accents, the suffix and leading folders."""

    def __init__(self, files: Iterable[str]) -> None:
        self._files = set(files)
        self._by_key: dict[str, set[str]] = defaultdict(set)
        self._by_base: dict[str, set[str]] = defaultdict(set)
        for file in self._files:
            for key in _spellings(file):
                self._by_key[key].add(file)
                self._by_base[PurePosixPath(key).name].add(file)

    def find(self, name: str) -> str | None:
        """The one file that `name` means. Where several could be meant, none is."""
        name = name.replace("\\", "/")
        tails = [name.split("/", drop)[-1] for drop in range(name.count("/") + 1)]
        for tail in tails:
            if tail in self._files:
                return tail
            for key in _spellings(tail):
                if matches := self._by_key.get(key):
                    return _only(matches)
        return (
            None if "/" in name else next((_only(m) for key in _spellings(name) if (m := self._by_base.get(key))), None)
        )


def _only(matches: set[str]) -> str | None:
    return next(iter(matches)) if len(matches) == 1 else None


def _spellings(name: str) -> Iterator[str]:
    """The folded name, then without its suffix, then without a second one as in 01.jpg.png."""
    key = folded(name)
    yield key
    while (suffix := PurePosixPath(key).suffix) in PHOTO_SUFFIXES:
        key = key.removesuffix(suffix)
        yield key


def find_masks(scene: Path, photos: Path, names: Iterable[str]) -> dict[str, Path] | None:
    """Each photo's mask in masks/, which stands in the scene, beside the photos' folder or inside it. None if empty."""
    places = child(scene, "masks"), child(photos, "masks"), child(photos.parent if photos != scene else scene, "masks")
    if not (folder := next(filter(Path.is_dir, places), None)) or not (files := list_photos(folder)):
        return None
    plain = {_MASK_TAG.sub("", file): file for file in files}
    index, shared = NameIndex(plain), next((file for file in files if Path(file).stem.casefold() == "mask"), None)
    return {name: folder / mask for name in names if (mask := plain.get(index.find(f"{name}.png") or "", shared))}


def some(names: list[str], count: int = 3) -> str:
    return ", ".join(names[:count]) + (f" and {len(names) - count} more" if len(names) > count else "")
