"""Each form of the frame graph against timm and float32, on pictures that strain narrow numbers."""

import numpy as np
import onnx
import pytest
import timm
import torch
from platformdirs import user_cache_path

from embryostream.inference.backends.candidates import COARSE, FINE, Setup
from embryostream.inference.backends.reference import ReferenceRunner
from embryostream.inference.backends.selfcheck import probes, relative_error, verify
from embryostream.inference.backends.weights import ENCODER, find_weights
from embryostream.inference.frame_graph.encoders import Deit
from embryostream.inference.graph_rows import named
from embryostream.inference.views import PAPER, TIGHT
from embryostream.schemas.quality import Quality
from support.compare import shipped_pipeline

CACHE = user_cache_path("embryostream")


def pictures(side):
    noise = np.random.default_rng(0).integers(0, 2, (side, side)) * 255
    return torch.tensor(
        np.array([probes()[0].pixels[40 : 40 + side, 40 : 40 + side], noise])
    ).float()


def by_timm(grey, keep=None):
    """timm's own forward pass, at any size, with any patches dropped after their embedding."""
    overlay = {"file": str(find_weights())}
    model = timm.create_model(
        ENCODER, True, num_classes=0, img_size=grey.shape[-1], pretrained_cfg_overlay=overlay
    ).eval()
    if keep is not None:
        model.patch_drop.register_forward_hook(lambda _, given, tokens: tokens[:, keep])
    mean, spread = (
        torch.tensor(model.pretrained_cfg[name])[:, None, None] for name in ("mean", "std")
    )
    return model((grey[:, None] / 255 - mean) / spread).numpy()


@torch.inference_mode()
def test_the_papers_view_gives_timms_own_vectors():
    found = Deit(find_weights(), PAPER).eval()(pictures(224)).numpy()
    assert relative_error(found, by_timm(pictures(224))).max() < 1e-4


@torch.inference_mode()
def test_the_tight_view_gives_timms_vectors_for_the_80_patches_in_its_disc():
    disc = [n for n in range(100) if np.hypot(n // 10 - 4.5, n % 10 - 4.5) < 5]
    found = Deit(find_weights(), TIGHT).eval()(pictures(160)).numpy()
    assert len(disc) == 80
    assert relative_error(found, by_timm(pictures(160), [0, *np.add(disc, 1)])).max() < 1e-4


@torch.inference_mode()
def test_deit_in_fp16_holds_and_stays_far_from_overflow():
    narrow, largest = Deit(find_weights(), TIGHT).eval().half(), []
    for layer in narrow.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda _, given, out: largest.append(out.abs().max()))

    vectors = narrow(pictures(160))

    assert vectors.dtype == torch.float32
    assert (
        relative_error(
            vectors.numpy(), Deit(find_weights(), TIGHT).eval()(pictures(160)).numpy()
        ).max()
        < FINE
    )
    assert {each.dtype for each in largest} == {torch.float16}
    assert max(largest) < 65504 / 50


@pytest.fixture(scope="module")
def expected():
    return named(ReferenceRunner(shipped_pipeline().module())(probes(), lambda *_: None))


def test_the_probes_are_good_and_far_enough_apart_to_show_a_mix_up(expected):
    assert set(expected["quality"]) == {Quality.GOOD}
    for shift in range(1, len(expected)):
        others = np.roll(expected["vector"], shift, axis=0)
        assert relative_error(others, expected["vector"]).min() > 10 * COARSE


def test_frames_of_several_sizes_share_a_canvas_without_changing_a_row(expected):
    runner = ReferenceRunner(shipped_pipeline().module())
    alone = named(np.vstack([runner([job], lambda *_: None) for job in probes()]))
    assert len({job.pixels.shape for job in probes()}) >= 3
    assert relative_error(alone["vector"], expected["vector"]).max() < 1e-3


def test_the_fp16_graph_of_cuda_passes_the_self_check_on_a_cpu():
    pipeline = shipped_pipeline()
    verify(ReferenceRunner(pipeline.module().half()), pipeline, FINE, False, CACHE)


def test_the_graph_for_tensorrt_is_well_typed_and_narrow_only_where_that_is_safe():
    model = onnx.load_from_string(Setup(CACHE, 1, None).graph(shipped_pipeline(), "gpu"))
    onnx.checker.check_model(model, full_check=True)
    kinds = {each.name: each.type.tensor_type.elem_type for each in model.graph.value_info}

    def types(operator):
        return {kinds[node.output[0]] for node in model.graph.node if node.op_type == operator}

    assert types("LayerNormalization") == types("GridSample") == {onnx.TensorProto.FLOAT}
    assert types("Gelu") == {onnx.TensorProto.FLOAT16}
