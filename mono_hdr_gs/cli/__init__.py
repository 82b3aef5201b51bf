"""The `mono-hdr-gs` command."""

from mono_hdr_gs.cli import lighting, outputs, training, viewing
from panorama_hdr.command_line import run_commands


def main() -> None:
    """Entry point of the console script."""
    run_commands(
        {**training.COMMANDS, **outputs.COMMANDS, **lighting.COMMANDS, **viewing.COMMANDS},
        prog="mono-hdr-gs",
        description="HDR Gaussians, panoramas and lux from single-exposure photos.",
    )
