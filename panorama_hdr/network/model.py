"""The three stages as one model, and its file."""

from importlib.resources import files
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.network.dequantiser import Dequantiser
from panorama_hdr.network.hallucinator import Hallucinator
from panorama_hdr.network.lineariser import Lineariser

FORMAT = {"format": "panorama-hdr weights", "version": "1"}
WEIGHTS = "weights.safetensors"
EXIF_MARGIN = 0.25  # in log units, at 90%: cameras miss ISO 12232's level by up to about a quarter


class Network(nn.Module):
    """
    Attributes:
        widening: The factor on the hallucinator's margins, from calibration on unseen shots or from --widening.
        scale_margin: The log uncertainty of the absolute scale. Readings from a site lower it.
        site_curve: The response [256] of a site's camera, in place of the lineariser's estimate; or zeros.
    """

    widening: Tensor
    scale_margin: Tensor
    site_curve: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.dequantiser, self.lineariser, self.hallucinator = Dequantiser(), Lineariser(), Hallucinator()
        self.register_buffer("widening", torch.tensor(1.0))
        self.register_buffer("scale_margin", torch.tensor(EXIF_MARGIN))
        self.register_buffer("site_curve", torch.zeros(256))


def load_network(path: Path | str | None = None) -> Network:
    """The weights in a file or a training folder, or by default those that ship with the package."""
    path = Path(str(files(__package__) / WEIGHTS) if path is None else path)
    path = path / WEIGHTS if path.is_dir() else path
    with torch.random.fork_rng(devices=[]):
        network = Network()
    tensors, metadata = read_tensors(path)
    if metadata.get("format") != FORMAT["format"]:
        raise InputError(f"{path}: not a panorama-hdr weights file")
    if metadata.get("version") != FORMAT["version"]:
        raise InputError(
            f"{path}: these weights have format {metadata.get('version')}; upgrade mono-hdr-gs to use them"
        )
    load_tensors(path, network, tensors)
    return network.eval()


def save_network(path: Path, network: Network) -> None:
    write_tensors(path, network.state_dict(), FORMAT)


def load_tensors(path: Path, network: Network, tensors: dict[str, Tensor]) -> None:
    if {name: t.shape for name, t in tensors.items()} != {name: t.shape for name, t in network.state_dict().items()}:
        raise InputError(f"{path}: the file is damaged: tensors are missing or misshapen")
    network.load_state_dict(tensors)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A safetensors file's tensors, all finite, and its metadata."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            tensors, metadata = {name: file.get_tensor(name) for name in list(file.keys())}, file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{path}: not a readable safetensors file ({error})") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path}: the file is damaged: it holds NaN or infinite values")
    return tensors, metadata


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata))
