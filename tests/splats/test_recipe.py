from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mono_hdr_gs import InputError
from mono_hdr_gs.training.recipe import load_recipe
from tests import scenes

SURVEY = scenes.painted_sphere(lambda directions: 0.5, 10, scenes.sphere_directions(50)).survey


def load(tmp_path, text, **options):
    (tmp_path / "mine.toml").write_text(text, "utf-8")
    return load_recipe(SURVEY, config=tmp_path / "mine.toml", **options)


def test_presets_rise_in_effort():
    fast, default, quality = (load_recipe(SURVEY, preset) for preset in ("fast", "default", "quality"))
    assert fast.steps < default.steps < quality.steps
    assert fast.gaussians < default.gaussians < quality.gaussians


def test_ten_times_the_photos_is_more_work_but_no_more_than_ten_times():
    usual, large = load_recipe(SURVEY), load_recipe(replace(SURVEY, views=SURVEY.views * 10))
    assert 2 < large.steps * large.gaussians / (usual.steps * usual.gaussians) < 10.01


def test_a_file_replaces_the_preset_and_steps_replace_both(tmp_path):
    recipe = load(tmp_path, "\ufeffsteps = 7\r\ngaussians = 1e4\r\n", preset="fast", steps=9)
    assert recipe == replace(load_recipe(SURVEY, "fast"), steps=9, gaussians=10_000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Stpes = 5", "did you mean steps"),
        ("steps = 0", "from 1 to"),
        ("steps = 2.5", "whole number"),
        ("steps = true", "whole number"),
        ("ssim_weight = nan", "from 0 to 1"),
        ("shrink_factors = 2", "a list"),
        ("shrink_factors = [2]", "one more value"),
        ("steps 5", "not valid"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"mine.toml: .*{cause}"):
        load(tmp_path, text)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["steps", "base_steps", "shrink_until", "mean_rate"]), st.text('019.-e[]{}," inf', max_size=8))
def test_any_value_gives_a_recipe_or_a_message(tmp_path, name, value):
    try:
        assert load(tmp_path, f"{name} = {value}").steps >= 1
    except InputError as error:
        assert "mine.toml" in str(error)
