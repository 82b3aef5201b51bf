import json

import pytest

from panorama_hdr import InputError
from tests import scenes
from tests.splats import replicas
from tools.paper.__main__ import main


def test_one_command_gives_every_row_and_a_second_trains_nothing(tmp_path, capsys):
    replicas.repacked_synthetic(tmp_path / "data/synthetic/be|ar")
    scenes.write_capture(tmp_path / "data/round", views=12)
    out, methods = tmp_path / "table", ("gs-truth", "no-loop", "plain", "gs", "default", "multi")
    main([tmp_path / "data"], out, methods, steps=12)
    printed, results = capsys.readouterr().out, json.loads((out / "results.json").read_text())
    assert printed == (out / "table.md").read_text("utf-8")
    assert [(row["hdr_truth"], row["count"]) for row in results["be|ar"].values()] == [
        *[(True, 17)] * 3,
        *[(False, 17)] * 2,
        (False, 85),
    ]
    assert [row["hdr_psnr_mu"] for row in results["round"].values()] == [None] * 4  # it has no truth and no brackets
    assert len({row["hdr_psnr_mu"] for row in results["be|ar"].values()}) == 6
    assert f"{results['be|ar']['gs-truth']['hdr_psnr_mu_own_peak']:.2f} / " in printed
    assert "### be&#124;ar" in printed

    main([tmp_path / "data/round"], out, ("gs",), steps=12)
    again = json.loads((out / "results.json").read_text())
    assert again["round"]["gs"]["train_seconds"] == results["round"]["gs"]["train_seconds"]
    assert again["be|ar"] == results["be|ar"]
    with pytest.raises(InputError, match="already holds other files"):
        main([tmp_path / "data"], tmp_path / "data")
