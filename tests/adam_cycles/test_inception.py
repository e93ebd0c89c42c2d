import numpy as np
import pytest

timm = pytest.importorskip("timm")

from safetensors.torch import save_file  # noqa: E402

from swsgd.cycles.inception import ImageFeatures  # noqa: E402


def test_a_weights_file_gives_that_networks_features(tmp_path):
    import torch

    model = timm.create_model("inception_v3.tv_in1k").eval()
    save_file(model.state_dict(), tmp_path / "own.safetensors")
    images = np.random.default_rng(0).integers(0, 256, (3, 3, 75, 75), np.uint8)
    with torch.no_grad():
        maps = model.forward_features(torch.tensor(images / 127.5 - 1).float())
    expected = maps.mean(dim=(2, 3)).numpy()
    found = ImageFeatures(str(tmp_path / "own.safetensors"), side=75, device="cpu")(images)
    np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max())


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "other.safetensors"
    save_file({}, path)
    with pytest.raises(ValueError, match="not Inception v3's weights"):
        ImageFeatures(str(path))
    path.write_text("hello")
    with pytest.raises(ValueError, match="not a safetensors file"):
        ImageFeatures(str(path))
