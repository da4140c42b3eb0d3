"""Models that show what their baked steps made of a frame, and frames in every format."""

from dataclasses import dataclass

import numpy as np

from normplugin import Geometry, InputFormat, Normalization
from normplugin.pipeline.steps import Crop, Resize
from normplugin.pixels import colours
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import Cover, Exactly, Zoom
from tests.support.nets import Net
from tests.support.users import pixels


def copier(channels=3, opset=17):
    """A convolution that changes nothing, so that a quantizer has a layer to work on."""
    net = Net(opset=opset)
    x = net.feed(np.zeros(1), ("n", channels, "h", "w"), "x")
    return net.model([net.op("Conv", x, net.const(np.eye(channels)[..., None, None]))])


def cropping(filter):
    return Geometry((Resize(Cover(50, 50), filter), Crop(Exactly(45, 47))))


@dataclass(frozen=True)
class Camera:
    """Frames in ``color`` go through ``geometry`` to a network of so many ``channels``."""

    color: str
    geometry: Geometry
    channels: int = 3
    yuv: str | None = None

    @property
    def format(self):
        return colours.FORMATS[self.color]

    @property
    def order(self):
        return "gray" if self.channels == 1 else self.format.order.replace("gray", "rgb")

    @property
    def arguments(self):
        return {
            "normalization": Normalization(0, 1, 1, self.order),
            "input_format": InputFormat("u8", "nhwc", self.color, self.yuv),
            "geometry": self.geometry,
        }

    def baked(self, runtime, opset=17, **more):
        network = runtime.load(copier(self.channels, opset))
        return runtime.verbs.bake(network, **self.arguments, **more).model

    def noise(self, height, width, batch=1):
        return pixels(batch, self.format.rows(height), width, self.format.depth)

    def chart(self, height, width):
        """Level bars of all saturated colours show a quantizer the whole range in each strip."""
        bars = np.arange(height) * 10 // height - 1
        rgb = (bars.clip(0, 7)[:, None, None] >> np.arange(3) & 1).repeat(width, 1) * 255
        return self.format.encode(rgb.astype(np.uint8))[None]

    def expected(self, frames):
        yuv = self.yuv or colours.USUAL_MATRIX
        decoded = colours.convert(frames, self.color, self.order, yuv, levels=True)
        return np.moveaxis(self.geometry.apply(decoded.astype(np.uint8)), -1, 1)

    def levels_off(self, run):
        """On noise, in frames that grow, shrink a little and shrink a lot."""
        sizes = [self.geometry.frame] if self.geometry.frame else [(20, 14), (70, 90), (362, 250)]
        frames = [self.noise(*size) for size in sizes]
        return max(np.abs(run(x) - self.expected(x).astype(float)).max() for x in frames)


COLOURS = ["bgra", "nv12", "i420", "yuyv", "gray", "nv21", "rgb"]
ZOOM = Geometry((Resize(Zoom(40, 90), "opencv-bilinear"),))
# Each filter and each format, for frames of one size.
PORTABLE = {
    name: Camera(color, cropping(name).with_frame(102, 150))
    for name, color in zip(FILTERS, COLOURS, strict=True)
} | {
    "letterbox": Camera("nv12", Geometry.letterbox(48, 64).with_frame(72, 128), yuv="bt709"),
    "one factor": Camera("rgb", ZOOM.with_frame(70, 101), channels=1),
}
