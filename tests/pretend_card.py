"""A stand-in for a CUDA card, which finds the code that mixes devices on a machine that has none.

Tensors stay in main memory. Those "on the card" say that they are, and refuse what a card's tensors refuse.
The CPU kernels stand in for the card's.
"""

import types
from contextlib import contextmanager

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

from mono_hdr_gs.compiled import perceptron, perceptron_cuda
from mono_hdr_gs.raster import devices
from mono_hdr_gs.raster.cuda import draw
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.training import adam, adam_cuda, loss, loss_cuda

CARD, CPU = torch.device("cuda"), torch.device("cpu")
_MAY_MIX = {"copy_", "to", "__getitem__", "__setitem__", "view_as", "expand_as"}


def _tensors(values):
    leaves = [vars(leaf) if hasattr(leaf, "__dataclass_fields__") else leaf for leaf in tree_leaves(values)]
    return [leaf for leaf in tree_leaves(leaves) if isinstance(leaf, torch.Tensor)]


def _on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def _placed(values, on_card):
    for tensor in _tensors(values):
        tensor.untyped_storage().on_card = on_card
    return values


def _names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class _Card(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, kinds, arguments=(), options=None):
        options = options or {}
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        tensors = _tensors([arguments, options])
        places = list(map(_on_card, tensors))
        if function is torch.device:
            return function(*arguments, **options)
        if name in ("device", "is_cuda"):
            return places[0] if name == "is_cuda" else (CARD if places[0] else CPU)
        if name in ("numpy", "__array__") and places[0]:
            raise TypeError("can't convert a card's tensor to numpy")
        mixed = any(places) and any(tensor.dim() and not place for tensor, place in zip(tensors, places, strict=True))
        indexed = (
            name in ("__getitem__", "__setitem__") and not places[0] and any(map(_on_card, _tensors(arguments[1])))
        )
        if (mixed and name not in _MAY_MIX and name != "grad") or indexed:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")

        candidates = (*arguments, *options.values()) if name == "to" else [options.get("device")]
        named = [value for value in candidates if isinstance(value, str | torch.device)]
        on_card = _names_card(named[0]) if named else places[-1] if name == "to" else any(places) and name != "cpu"
        if name in ("to", "cpu") and on_card != places[0]:
            arguments = arguments[0].clone(), *arguments[1:]
        arguments, options = tree_map(lambda value: CPU if _names_card(value) else value, (arguments, options))
        result = function(*arguments, **options)
        if function is torch.autograd.grad:
            for gradient, tensor in zip(result, _tensors(arguments[1]), strict=True):
                _placed(gradient, _on_card(tensor))
            return result
        return result if name in ("copy_", "view_as", "expand_as", "grad") else _placed(result, on_card)


def _on_cpu(function):
    def call(*arguments):
        with torch._C.DisableTorchFunction():
            assert all(map(_on_card, _tensors(arguments)))
            result = _placed(function(*arguments), True)
        if hasattr(result, "influence"):
            interleaved = result.image.permute(1, 2, 0).contiguous().permute(2, 0, 1)  # as gsplat lays it out
            return type(result)(interleaved, result.alpha, _on_cpu(result.influence))
        return result

    return call


@contextmanager
def pretend_card():
    with pytest.MonkeyPatch.context() as patch, _Card():
        patch.setattr(devices, "gsplat_kernels", lambda: None)
        patch.setattr(devices, "check_triton", lambda: None)
        patch.setattr(torch.version, "cuda", "13.0")
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "synchronize", lambda *_: None)
        patch.setattr(torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(total_memory=10**9))
        patch.setattr(draw, "draw", _on_cpu(devices.cpu.draw))
        patch.setattr(draw, "colours_seen_from", _on_cpu(Gaussians.colours_seen_from))
        patch.setattr(loss_cuda.CudaLoss, "apply", _on_cpu(loss.photo_loss))
        patch.setattr(adam_cuda, "cuda_adam_step", _on_cpu(adam.adam_step))
        patch.setattr(perceptron_cuda.CudaPerceptron, "apply", _on_cpu(perceptron.perceptron))
        yield
