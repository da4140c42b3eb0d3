"""Changes that a schema does not show, made up for at an opset from after them."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ort_transforms.dialects import either
from ort_transforms.dialects.site import Changes, Impossible, Site

# ONNX's own converter raises these exactly. It gets the first Resize wrong, and most ways down.
BY_ONNX = {"Softmax", "LogSoftmax", "Hardmax", "Scatter", "RoiAlign", "Split", "DFT", "GridSample"}
CHANGES = Changes(either.CHANGES)
CHANGES.at(13, "Mod")(either.spell_out_integer_fmod)


@CHANGES.at(2, "Pad")
def _paddings(site: Site) -> None:
    site.set(pads=site.pop("paddings"))


@CHANGES.at(4, "Concat")
def _concat_axis(site: Site) -> None:
    site.set(axis=site.get("axis", 1))


@CHANGES.at(6, "Cast")
def _type_by_number(site: Site) -> None:
    if isinstance(name := site.get("to"), str):
        site.set(to=int(ir.DataType[name]))


@CHANGES.at(7, "Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less")
def _broadcast_from_axis(site: Site) -> None:
    if (axis := site.pop("axis")) is not None:
        _align(site, axis)


@CHANGES.at(7, "PRelu")
def _slope_per_channel(site: Site) -> None:
    if len(site.shape(1)) == 1:
        _align(site, 1)


def _align(site: Site, axis: int) -> None:
    """Give the second input trailing axes, so that its first one meets ``axis``."""
    rank = len(site.shape())
    if axes := list(range(len(site.shape(1)), rank - axis % rank)):
        site[1] = site.builder.add("Unsqueeze", [site[1]], axes=axes)


@CHANGES.at(7, "BatchNormalization")
def _test_mode(site: Site) -> None:
    if not site.get("is_test"):
        raise Impossible("is in training mode")


@CHANGES.at(10, "Upsample")
def _renamed_resize(site: Site) -> None:
    if (scales := site.pop("scales")) is not None:
        site[1] = site.builder.array(np.array(scales, np.float32))
    site.node.op_type = "Resize"
    if site.target >= 11 and site.get("mode", "nearest") == "nearest":
        site.set(nearest_mode="floor")  # It only enlarges.


@CHANGES.at(11, "Resize")
def _asymmetric(site: Site) -> None:
    """The first Resize counts from the corner, and its nearest pixel is as ONNX Runtime has it:
    rounded down on an axis that grows, and up on one that shrinks."""
    builder, scales, known = site.builder, site[1], site.known(1)
    site.set(coordinate_transformation_mode="asymmetric")
    site[1], site[2] = builder.array(np.zeros(0, np.float32)), scales
    if site.get("mode", "nearest") != "nearest" or site.get("nearest_mode"):
        return
    if known is not None and ((known >= 1).all() or (known <= 1).all()):
        return site.set(nearest_mode="floor" if (known >= 1).all() else "ceil")
    one = builder.array(np.ones(1, np.float32))
    site[0] = builder.add(
        "Resize",
        [site[0], site[1], builder.add("Min", [scales, one])],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="ceil",
    )
    site[2] = builder.add("Max", [scales, one])
    site.set(nearest_mode="floor")


@CHANGES.at(11, "OneHot")
def _negative_is_off(site: Site) -> None:
    if (indices := site.known(0)) is not None and (indices < 0).any():
        raise Impossible("counts a negative index from the end there")


@CHANGES.at(13, "Resize")
def _optional_scales(site: Site) -> None:
    if site.input(3) is not None:
        site[2] = None
    if site.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        if (site.get("mode", "nearest"), site.get("nearest_mode")) != ("nearest", "floor"):
            raise Impossible("takes no coordinate_transformation_mode='tf_half_pixel_for_nn' there")
        # Rounding half a pixel earlier is rounding down.
        site.set(coordinate_transformation_mode="half_pixel", nearest_mode="round_prefer_ceil")
