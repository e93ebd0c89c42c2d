"""The image features that FID compares."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from swsgd.cycles.dcgan import best_device
from swsgd.cycles.gan_settings import FID_WEIGHTS
from swsgd.settings import check_whole

SMALLEST_SIDE = 75
PIXELS_A_BATCH = 1 << 19


class ImageFeatures:
    """The pooled last layer of an image classifier, on images resized to ``side`` pixels.

    ``weights`` names a timm model on the Hugging Face hub, or is a ``.safetensors`` file of Inception v3.
    """

    def __init__(self, weights: str = FID_WEIGHTS, side: int = 299, device: str | None = None) -> None:
        check_whole("side", side, SMALLEST_SIDE, 1024)
        self._side = int(side)
        self._device = device or best_device()
        model = _from_file(Path(weights)) if weights.endswith(".safetensors") else _from_hub(weights)
        self._model = model.eval().to(self._device, memory_format=torch.channels_last)
        self._mean, self._std = (
            255 * torch.tensor(model.pretrained_cfg[key], device=self._device).view(3, 1, 1)
            for key in ("mean", "std")
        )

    def __call__(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A row of features for each uint8 image of shape (3, height, width)."""
        batch = max(1, PIXELS_A_BATCH // self._side**2) * (1 if self._device == "cpu" else 16)
        starts = range(0, len(images), batch)
        return np.concatenate([self._features(images[start : start + batch]) for start in starts])

    def _features(self, images: NDArray[np.uint8]) -> Any:
        with torch.inference_mode():
            pixels = (torch.tensor(images, device=self._device) - self._mean) / self._std
            pixels = pixels.contiguous(memory_format=torch.channels_last)
            resized = torch.nn.functional.interpolate(pixels, size=self._side, mode="bilinear")
            return self._model(resized).cpu().numpy()


def _from_hub(name: str) -> Any:
    try:
        return timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
    except Exception as error:  # The hub's client, its HTTP library and timm each raise their own kinds.
        cause = str(error).strip().partition("\n")[0]
        raise RuntimeError(
            f"cannot fetch the FID weights {name!r} ({cause}); offline, give a .safetensors file instead"
        ) from error


def _from_file(path: Path) -> Any:
    model = timm.create_model("inception_v3.tv_in1k", num_classes=0)
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise ValueError(f"{path}: not a safetensors file ({error})") from error
    # The classifier's heads are of no use here, so the file may have any or none.
    for name, wanted in model.state_dict().items():
        if wanted.ndim and (name not in tensors or tensors[name].shape != wanted.shape):
            raise ValueError(f"{path}: not Inception v3's weights: {name} is missing or has another shape")
    model.load_state_dict(tensors, strict=False)
    return model
