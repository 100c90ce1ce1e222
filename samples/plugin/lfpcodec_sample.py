"""Two predictors for lfpcodec: one written in numpy, and a network for `lfpcodec train tiny`."""

from torch import Tensor, nn

from lfpcodec.coding.parameters import Preset
from lfpcodec.coding.picture import Picture
from lfpcodec.predictors.base import Predictor, PredictorState
from lfpcodec.training.frame_network import FrameNetwork
from lfpcodec.training.layers import Conv, ResidualBlock
from lfpcodec.video.geometry import Geometry


class Trend(Predictor):
    portable = True  # it computes only in integers
    summary = "carries on half of each sample's last change"

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        return TrendState()


class TrendState(PredictorState):
    last: Picture = ()

    def observe(self, index: int, picture: Picture) -> None:
        self.before, self.last = self.last or picture, picture

    def predict(self, index: int) -> Picture:
        return tuple(last + ((last - before) >> 1) for last, before in zip(self.last, self.before, strict=True))


class Tiny(FrameNetwork):
    history = 3
    predicts_change = True

    def __init__(self, channels: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(Conv(3, channels, relu=True), ResidualBlock(channels), Conv(channels, 1, gain=0.1))

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        return (self.layers(frames),)
