"""The results as Markdown."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

Row = Mapping[str, Any]

_GROUPS = {
    "Frames/s": (("frames_per_second", ".1f"),),
    "Training, s": (("train_seconds", ".0f"),),
    "LDR": (("ldr_psnr", ".2f"), ("ldr_ssim", ".3f"), ("ldr_lpips", ".3f")),
    "HDR, own peak": (
        ("hdr_psnr_mu_own_peak", ".2f"),
        ("hdr_ssim_mu_own_peak", ".3f"),
        ("hdr_lpips_mu_own_peak", ".3f"),
    ),
    "HDR, truth's peak": (("hdr_psnr_mu", ".2f"), ("hdr_ssim_mu", ".3f"), ("hdr_lpips_mu", ".3f")),
}


def markdown(scenes: Mapping[str, Mapping[str, Row]]) -> str:
    """A table for each scene, and one of means for each set of scenes that have the same rows."""
    results, tables, alike = {name: list(rows.values()) for name, rows in scenes.items()}, [], defaultdict(list)
    for name, rows in results.items():
        tables.append(_table(name, [[row] for row in rows]))
        alike[tuple((row["method"], row["hdr_truth"], row["hdr_scale"] is None) for row in rows)].append(name)
    for names in alike.values():
        if len(names) > 1:
            tables.append(_table(f"Mean of {', '.join(names)}", list(zip(*(results[n] for n in names), strict=True))))
    key = "Each cell is PSNR / SSIM / LPIPS, and HDR is in μ-law. † marks a relative run, scaled to fit the truth."
    return "\n\n".join([key, *tables]) + "\n"


def _table(title: str, lines: Sequence[Sequence[Row]]) -> str:
    cells = [["Method", "Trained on HDR truth", *_GROUPS], ["---"] * (2 + len(_GROUPS))]
    notes = []
    for rows in lines:
        cells.append([rows[0]["method"], "yes" if rows[0]["hdr_truth"] else "no"])
        cells[-1] += [
            " / ".join(filter(None, (_mean(rows, *column) for column in group))) for group in _GROUPS.values()
        ]
        cells[-1][-1] += " †" * any(row["hdr_scale"] == "fitted" for row in rows)
        if all(row["ldr_seen"] for row in rows):
            seen, unseen = (_mean([row[key] for row in rows], "psnr", ".2f") for key in ("ldr_seen", "ldr_unseen"))
            notes.append(f"\n{rows[0]['method']}: LDR PSNR is {seen} on seen exposures and {unseen} on unseen ones.")
    heading = re.sub(r"[^\w ,.-]", lambda match: f"&#{ord(match[0])};", title)
    return "\n".join([f"### {heading}\n", *(f"| {' | '.join(line)} |" for line in cells), *notes])


def _mean(rows: Sequence[Row], key: str, form: str) -> str:
    return "" if any(row[key] is None for row in rows) else format(fmean(row[key] for row in rows), form)
