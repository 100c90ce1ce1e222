"""The training convolution against torch's own."""

import pytest

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("shape", [(1, 32, 1, 1), (2, 32, 5, 7), (3, 48, 8, 12)], ids=str)
def test_outputs_and_gradients_match(shape):
    from lfpcodec.training.winograd import convolve

    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in (shape, (64, shape[1], 3, 3), (64,))]
    ours, theirs = convolve(*inputs), torch.nn.functional.conv2d(*inputs, padding=1)
    gradient = torch.randn_like(theirs)
    results = ((output, *torch.autograd.grad(output, inputs, gradient)) for output in (ours, theirs))
    for found, expected in zip(*results, strict=True):
        assert (found - expected).abs().max() < 1e-4 * expected.abs().max()
