"""Captures as people keep them: renamed, turned, masked, linear, or with exposures in a table."""

import errno
import shutil
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import OpenEXR
import pycolmap
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import mono_hdr_gs
from mono_hdr_gs.capture.exposure_table import read_exposure_table
from mono_hdr_gs.capture.folders import NameIndex
from mono_hdr_gs.capture.loading import load_capture
from mono_hdr_gs.capture.photo_files import read_pixels
from mono_hdr_gs.scene import storage
from panorama_hdr import HdrImage, InputError, write_hdr
from tests import scenes


def rename_in_model(scene, change):
    model = pycolmap.Reconstruction(scene / "sparse/0")
    for image in model.images.values():
        image.name = change(image.name)
    model.write(scene / "sparse/0")


def resave(path, change, target=None, **options):
    with Image.open(path) as photo:
        changed, exif = change(photo.convert("RGB")), photo.getexif().tobytes()
    path.unlink()
    (target or path).parent.mkdir(parents=True, exist_ok=True)
    changed.save(target or path, **{"exif": exif} | options)


def test_names_survive_case_suffix_accents_sub_folders_and_stray_files(capture, own_capture):
    rename_in_model(own_capture, lambda name: f"C:\\shoot\\café {int(name[:3]) // 16}\\img {name[:3]}.jpeg")
    for path in sorted((own_capture / "images").iterdir()):
        folder = unicodedata.normalize("NFD", f"Café {int(path.stem) // 16}")
        resave(path, lambda photo: photo, own_capture / "Images" / folder / f"IMG {path.stem}.PNG")
    (own_capture / "images").rmdir()
    for stray in ("._IMG 000.PNG", "Thumbs.db", ".cache/a.png", "__MACOSX/a.png", "@eaDir/a.jpg"):
        (own_capture / "Images" / stray).parent.mkdir(exist_ok=True)
        (own_capture / "Images" / stray).write_text("not a photo")
    warnings = []
    moved, original = load_capture(own_capture, 8, warnings.append).survey, load_capture(capture, 8, print).survey
    assert [(v.world_to_camera, v.held_out) for v in moved.views] == [
        (v.world_to_camera, v.held_out) for v in original.views
    ]
    assert not warnings


def test_a_name_that_could_mean_two_files_means_neither():
    index = NameIndex(["a/01.jpg", "b/01.jpg", "02.jpg", "02.png", "c/v1.2.tif"])
    assert [index.find(name) for name in ("01.jpg", "B/01.PNG", "02.png", "02.tif", "v1.2", "c/01.jpg")] == [
        None, "b/01.jpg", "02.png", None, "c/v1.2.tif", None,
    ]  # fmt: skip


def test_a_downsized_set_with_a_photo_missing_trains_and_is_remembered(own_capture, tmp_path, command, caplog):
    for path in sorted((own_capture / "images").iterdir())[1:]:
        resave(path, lambda photo: photo.reduce(2), own_capture / "images_2" / f"{path.stem}.jpg", quality=95)
    before = sorted(own_capture.rglob("*"))
    assert command("train", own_capture, "--out", tmp_path / "run", "--images", "images_2", "--steps", 300)[0] == 0
    assert "missing" in caplog.text and "000.png" in caplog.text and sorted(own_capture.rglob("*")) == before
    scores = mono_hdr_gs.evaluate_run(mono_hdr_gs.load_run(tmp_path / "run"))
    assert scores.count == 31 and scores.ldr_psnr > 26


def test_photos_posed_upright_but_stored_sideways(capture, own_capture, tmp_path):
    for path in (own_capture / "images").iterdir():
        exif = Image.open(path).getexif()
        exif[ExifTags.Base.Orientation] = 6
        resave(path, lambda photo: photo.transpose(Image.Transpose.ROTATE_90), exif=exif.tobytes())
    turned, usual = (
        mono_hdr_gs.train(scene, tmp_path / name, steps=40) for name, scene in (("a", own_capture), ("b", capture))
    )
    pictures = [mono_hdr_gs.render_view(run, run.survey.views[3]).ldr for run in (turned, usual)]
    np.testing.assert_array_equal(pictures[0], np.rot90(pictures[1]))
    assert turned.survey.up == usual.survey.up


@pytest.mark.parametrize("kind", ["001.png", "001.jpg.png", "alpha"])
def test_masked_pixels_are_never_learned(own_capture, tmp_path, kind):
    (own_capture / "masks").mkdir()
    for index, path in enumerate(sorted((own_capture / "images").iterdir())):
        if index % 8:
            pixels, shown = np.array(Image.open(path)), np.full((72, 96), 255, np.uint8)
            pixels[20:60, 10:50], shown[20:60, 10:50] = (255, 0, 255), 0
            resave(path, lambda _, a=pixels, b=shown: Image.fromarray(np.dstack([a, b]) if kind == "alpha" else a))
            if kind != "alpha":
                Image.fromarray(shown[::2, ::2] // (1 if kind == "001.png" else 255)).save(
                    own_capture / "masks" / kind.replace("001", path.stem)
                )
    run = mono_hdr_gs.train(own_capture, tmp_path / "run", holdout=8, steps=600)
    assert mono_hdr_gs.evaluate_run(run).ldr_psnr > 26


def test_a_mask_that_hides_everything_is_explained(own_capture, tmp_path):
    (own_capture / "masks").mkdir()
    for path in (own_capture / "images").iterdir():
        Image.new("L", (96, 72)).save(own_capture / "masks" / path.name)
    with pytest.raises(InputError, match="black means ignore"):
        mono_hdr_gs.train(own_capture, tmp_path / "run", steps=5)


@pytest.mark.parametrize("absolute", [True, False])
def test_linear_pictures_give_their_own_radiance_lamp_included(own_capture, tmp_path, absolute):
    views = load_capture(own_capture, None, print).survey.views
    truths = [scenes.true_view_cd_m2(view.camera, view.rotation, view.position) / 179 for view in views]
    for view, truth in zip(views, truths, strict=True):
        write_hdr(own_capture / "linear" / f"{view.name[:3]}.exr", HdrImage(truth, absolute, "perspective"))
    run = mono_hdr_gs.train(own_capture, tmp_path / "run", steps=1000, images="linear")
    ours = np.array([mono_hdr_gs.render_view(run, view).hdr.radiance for view in run.survey.views])
    assert run.calibration == ("file" if absolute else "relative")
    assert np.median(np.abs(np.log2(ours / truths))) < 0.05
    assert np.median(ours[np.array(truths) > 10]) == pytest.approx(scenes.LAMP_CD_M2 / 179, rel=0.15)


def test_exif_on_a_few_photos_gives_the_scale(tmp_path):
    scene = scenes.write_capture(tmp_path / "scene", stops=(0, 0.6, -0.6))
    for index, path in enumerate(sorted((scene / "images").iterdir())):
        if index % 4:
            resave(path, lambda photo: photo, exif=b"")
    lux = mono_hdr_gs.measure_lux(
        mono_hdr_gs.train(scene, tmp_path / "run", steps=1000), at=(0, 0, 0), normal=(0, -1, 0)
    )
    assert lux.lux == pytest.approx(scenes.true_lux((0, 0, 0), (0, -1, 0)), rel=0.08)


def test_a_table_stands_in_for_exif(tmp_path):
    with_exif = load_capture(scenes.write_capture(tmp_path / "a", views=4, stops=(0, 0, 1)), None, print).survey
    scene, seconds = (
        scenes.write_capture(tmp_path / "b", views=4, stops=(0, 0, 1), exif=False),
        15.4 * 4 / (100 * scenes.MID_GREY_CD_M2),
    )
    rows = f"*;1/{1 / seconds:.4f};f/2,0;100\n\n002;{2 * seconds:.7f} s;2;ISO 100\n".replace(".", ",")
    (scene / "Exposures.CSV").write_text(f"\ufeffShot on Monday;;;\nPhoto;SHUTTER;Aperture;ISO\n{rows}")
    tabled = load_capture(scene, None, print).survey
    assert [view.mid_grey_cd_m2 for view in tabled.views] == pytest.approx(
        [view.mid_grey_cd_m2 for view in with_exif.views], rel=1e-3
    )
    (tmp_path / "times.csv").write_text("photo,shutter\n*,0.01\n002.png,0.02")
    run = mono_hdr_gs.train(scene, tmp_path / "run", steps=2, exposures=tmp_path / "times.csv")
    assert run.calibration == "relative" and [run.gain(view)[0] for view in run.survey.views] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a,Jan-60,2,100", "into a date"), ("a,1/60,,100", "aperture"), ("a,1/60,2,auto", "iso"),
     ("z,1,2,100", "no single photo"), ("b,1/30,2,100", "already has"), ("a,1/0,2,100", "shutter")],
)  # fmt: skip
def test_mistakes_in_the_table_are_named(tmp_path, row, cause):
    (tmp_path / "t.csv").write_text(f"photo,shutter,aperture,iso\nb,1/60,2,100\n{row}")
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read_exposure_table(tmp_path / "t.csv", ["a.jpg", "b.jpg"])


def test_thousands_separators_in_the_table(tmp_path):
    (tmp_path / "t.csv").write_text(
        "photo;shutter;aperture;iso\na;1/1000;2;12800\nb;1/1.000;2,0;12.800\nc;0,001;2;12 800"
    )
    assert len(set(read_exposure_table(tmp_path / "t.csv", ["a", "b", "c"]).mid_grey_cd_m2.values())) == 1


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('0129/.,;e-fs* "a\n', max_size=7), min_size=4, max_size=8))
def test_any_table_gives_sound_exposures_or_a_message(tmp_path_factory, cells):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text("photo;shutter;aperture;iso\na;" + ";".join(cells))
    try:
        assert all(0 < level < np.inf for level in read_exposure_table(path, ["a.jpg"]).mid_grey_cd_m2.values())
    except InputError as error:
        assert str(path) in str(error)


def test_a_full_disk_leaves_the_last_checkpoint_to_resume(capture, tmp_path, monkeypatch):
    save = storage.save_file

    def fill_up(tensors, path, metadata):
        if metadata["step"] != "0":
            Path(path).write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(tensors, path, metadata)

    with monkeypatch.context() as patched, pytest.raises(InputError, match="No space left"):
        patched.setattr(storage, "save_file", fill_up)
        mono_hdr_gs.train(capture, tmp_path / "run", steps=30)
    shutil.copytree(tmp_path / "run", tmp_path / "damaged")
    assert mono_hdr_gs.train(capture, tmp_path / "run", resume=True).step == 30
    checkpoint = tmp_path / "damaged/scene.safetensors"
    checkpoint.write_bytes(half := checkpoint.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        mono_hdr_gs.train(capture, tmp_path / "damaged", resume=True)
    assert checkpoint.read_bytes() == half


def test_nan_points_are_dropped_and_a_nan_pose_is_named(own_capture, tmp_path):
    model = pycolmap.Reconstruction(own_capture / "sparse/0")
    model.points3D[5].xyz = np.full(3, np.nan)
    model.write(own_capture / "sparse/0")
    assert mono_hdr_gs.train(own_capture, tmp_path / "run", steps=5).gaussians.means.isfinite().all()
    model.frames[3].rig_from_world = pycolmap.Rigid3d(pycolmap.Rotation3d(), np.full(3, np.nan))
    model.write(own_capture / "sparse/0")
    with pytest.raises(InputError, match=r"002\.png: its pose"):
        load_capture(own_capture, None, print)


def test_a_text_model_keeps_spaces_in_names_and_needs_its_blank_lines(tmp_path):
    scene = scenes.write_capture(tmp_path, views=4, text=True)
    model = scene / "sparse/0/images.txt"
    (scene / "images/001.png").rename(scene / "images/000 (2).png")
    model.write_text(model.read_text().replace("001.png", "000 (2).png"))
    assert [view.name for view in load_capture(scene, None, print).survey.views][:2] == ["000 (2).png", "000.png"]
    (scene / "sparse/0/points3D.txt").write_text("")
    model.write_text("\n\n".join(line for line in model.read_text().splitlines() if line.endswith(".png")))
    with pytest.raises(InputError, match="second line"):
        load_capture(scene, None, print)


def test_masks_by_other_names_and_exr_alpha(own_capture):
    (own_capture / "masks").mkdir()
    for name in ("nothing.png", "001_mask.png", "002.jpg.MASK.png"):
        Image.new("L", (96, 72)).save(own_capture / "masks" / name)
    warnings = []
    assert (
        list(load_capture(own_capture, None, warnings.append).masks) == ["001.png", "002.png"]
        and "no mask" in warnings[0]
    )
    (own_capture / "masks/nothing.png").rename(own_capture / "masks/mask.png")
    assert len(load_capture(own_capture, None, print).masks) == 32
    pixels = np.ones((4, 6, 4), np.float32)
    pixels[:2, :, 3] = 0
    OpenEXR.File({}, {"RGBA": pixels}).write(str(own_capture / "a.exr"))
    assert read_pixels(own_capture / "a.exr").ignored.mean(axis=1).tolist() == [255, 255, 0, 0]


def test_a_holdout_that_picks_no_posed_photo_is_refused(own_capture):
    for path in list((own_capture / "images").iterdir()):
        path.with_suffix(".heic").touch()
    with pytest.raises(InputError, match="--holdout 8 picks only"):
        load_capture(own_capture, 8, print)


def test_what_every_mask_hides_counts_as_never_seen(own_capture, tmp_path):
    (own_capture / "masks").mkdir()
    for view in load_capture(own_capture, None, print).survey.views:
        heights = scenes.true_view_cd_m2(
            view.camera, view.rotation, view.position, SimpleNamespace(cd_m2=scenes.wall_directions)
        )
        Image.fromarray(heights[..., 1] > -0.7).save(own_capture / "masks" / view.name)
    run = mono_hdr_gs.train(own_capture, tmp_path / "run", steps=300)
    floor, wall = (mono_hdr_gs.measure_lux(run, at=(0, 0, 0), normal=normal) for normal in ((0, -1, 0), (0, 1, 0)))
    assert floor.coverage == pytest.approx(0.49, abs=0.15) and wall.coverage > 0.9
