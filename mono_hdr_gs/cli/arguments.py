"""Argument types that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

RunFolder = Annotated[Path, arg(metavar="RUN")]
Vector = Annotated[tuple[float, float, float] | None, arg(metavar="X Y Z")]
PhotoName = Annotated[str | None, arg(metavar="NAME")]
Count = Annotated[int | None, arg(metavar="N")]
Folder = Annotated[Path | None, arg(metavar="DIR")]
Device = Annotated[
    Literal["cpu", "cuda"] | None, arg(metavar="cpu|cuda", help="CUDA if there is a card, unless given.")
]
