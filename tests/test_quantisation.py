"""From torch layers to an integer network."""

import numpy as np
import pytest
import torch
from torch import nn

from lfpcodec.errors import ModelError
from lfpcodec.inference.model import Model
from lfpcodec.training.layers import Conv, ResidualBlock, Table
from lfpcodec.training.quantisation.export import export
from lfpcodec.training.quantisation.quantised import NotQuantisableError, Quantised
from lfpcodec.training.rounding import PIXELS, Format


def small_module():
    torch.manual_seed(0)
    module = nn.Sequential(
        Conv(4, 12, relu=True),
        ResidualBlock(12, gain=0.1),
        Conv(12, 12, stride=2, depthwise=True),
        Table(torch.tanh),
        Conv(12, 3, 1),
    )
    nn.init.normal_(module[1].second.weight, std=0.3)
    return module


def calibrated(module, output=PIXELS, channels=4):
    codes = np.random.default_rng(0).integers(0, 256, (2, 9, 11, channels), dtype=np.uint8)
    batch = torch.from_numpy(codes).permute(0, 3, 1, 2) / 128 - 1
    quantised = Quantised(module, inputs=[PIXELS], outputs=[output])
    quantised.calibrate([(batch,)])
    return quantised, batch, codes


def test_the_network_computes_what_was_trained():
    module = small_module()
    quantised, batch, codes = calibrated(module, Format(8))
    (result,) = Model.build(networks={"net": export(quantised)}).executor("net")(codes)
    with torch.no_grad():
        np.testing.assert_array_equal(result, quantised(batch).permute(0, 2, 3, 1) * 256 + 128)
        assert (quantised(batch) - module(batch)).abs().max() < 0.02
    assert len(np.unique(result)) > 30


def test_tuning_lowers_the_rounded_loss_and_survives_a_state_dict():
    quantised, batch, _ = calibrated(small_module())
    optimiser = torch.optim.Adam(quantised.parameters(), 0.01)
    losses = []
    for _ in range(30):
        loss = (quantised(batch) - 0.5).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10
    assert all(parameter.grad.any() for parameter in quantised.parameters())
    restored = Quantised(small_module(), [PIXELS], [PIXELS])
    restored.load_state_dict(quantised.state_dict())
    assert len({Model.build(networks={"net": export(q)}).digest for q in (quantised, restored)}) == 1


@pytest.mark.parametrize(("weight", "bias"), [(0.0, 0.0), (0.001, 0.0), (1e-9, 0.9), (300.0, 0.0)])
def test_extreme_weights_still_give_a_valid_network(weight, bias):
    layer = Conv(256, 2)
    nn.init.constant_(layer.weight, weight)
    nn.init.constant_(layer.bias, bias)
    quantised, batch, codes = calibrated(layer, channels=256)
    (result,) = Model.build(networks={"net": export(quantised)}).executor("net")(codes)
    np.testing.assert_array_equal(result, quantised(batch).detach().permute(0, 2, 3, 1) * 128 + 128)


def test_other_layers_are_named():
    with pytest.raises(NotQuantisableError, match="quantisable layers"):
        Quantised(nn.Sequential(Conv(1, 1), nn.GELU()), [PIXELS], [PIXELS])
    with pytest.raises(NotQuantisableError, match="equal fraction bits"):
        Quantised(ResidualBlock(1), [PIXELS], [Format(8)])
    with pytest.raises(NotQuantisableError, match="ReLU"):
        Quantised(Conv(1, 1, relu=True), [PIXELS], [PIXELS])


def test_diverged_weights_are_refused():
    quantised, _, _ = calibrated(small_module())
    nn.init.constant_(quantised.module[0].bias, float("nan"))
    with pytest.raises(ModelError, match="diverged"):
        export(quantised)
