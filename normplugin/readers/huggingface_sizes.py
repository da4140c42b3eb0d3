"""How each image processor of transformers 5.27 sizes an image, where its file is silent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

_BILINEAR, _BICUBIC, _LANCZOS = 2, 3, 1


@dataclass(frozen=True)
class Habits:
    """One class. ``Habits()`` is the base class, which also stands for a file that names none."""

    defaults: dict[str, Any] = field(default_factory=dict)
    # Whose code it shares, for the size of the resized image and for padding.
    sizes: str = "base"
    pads: str | None = "base"
    # It follows do_center_crop.
    crops: bool = True
    # A bare number as its size means a square, not the shortest edge.
    square: bool = True
    # Its code settles that, whatever default_to_square says.
    fixes_square: bool = False
    antialias: bool = True
    # It resizes after it has turned the pixels into floats.
    floats: bool = False

    def having(self, **defaults: Any) -> Habits:
        return replace(self, defaults=self.defaults | defaults)


def _stretch(size: int | list[int], resample: int, crop: int | None = None, **more: Any) -> Habits:
    sides = size if isinstance(size, list) else [size, size]
    keys = {"do_resize": True, "size": sides, "resample": resample, "crop_size": crop}
    return Habits(keys, **more)


def _only(size: int | list[int], resample: int, **more: Any) -> Habits:
    """It resizes, and ignores the keys for cropping and padding."""
    return _stretch(size, resample, **{"crops": False, "pads": None} | more)


def _edge(edge: int, resample: int, crop: int | None, **more: Any) -> Habits:
    habits = _stretch(edge, resample, crop, square=False, **more)
    return habits.having(size={"shortest_edge": edge}, do_center_crop=crop is not None)


_EDGES = {"shortest_edge": 800, "longest_edge": 1333}
_DETR = _edge(800, _BILINEAR, None, crops=False, fixes_square=True).having(
    size=_EDGES, do_pad=True, max_size=1333
)
_DPT = _stretch(384, _BICUBIC, sizes="DPT", pads="DPT")
_LINE = _stretch([48, 320], _BILINEAR, sizes="Line").having(
    do_pad=True, pad_size=[48, 320], max_image_width=3200
)
_MOBILENET = _edge(256, _BILINEAR, 224)

_GROUPS = {
    "Beit": _stretch(224, _BICUBIC, 224, pads=None),
    "Bit ChineseCLIP CLIP": _edge(224, _BICUBIC, 224),
    "Blip": _stretch(384, _BICUBIC),
    "BridgeTower": _edge(288, _BICUBIC, 288, sizes="Vilt", pads=None).having(size_divisor=32),
    "Chameleon": _edge(512, _LANCZOS, 512),
    "CHMv2": _DPT.having(
        do_resize=False, do_pad=True, size_divisor=16, ensure_multiple_of=16, keep_aspect_ratio=True
    ),
    "ConditionalDetr DeformableDetr Detr GroundingDino": _DETR,
    "ConvNext": _edge(384, _BICUBIC, None, sizes="ConvNext", pads=None).having(crop_pct=0.875),
    "DeiT": _stretch(256, _BICUBIC, 224).having(do_center_crop=True),
    "DepthPro": _only(1536, _BILINEAR, antialias=False, floats=True),
    "DINOv3ViT": _stretch(224, _BILINEAR, pads=None, floats=True),
    "Donut": _stretch([1920, 2560], _BILINEAR, sizes="Donut", pads="Donut").having(
        do_thumbnail=True, do_pad=True
    ),
    "DPT": _DPT,
    "EfficientLoFTR LightGlue SuperGlue SuperPoint": _only([480, 640], _BILINEAR, square=False),
    "EfficientNet": _stretch(346, _BICUBIC, 289, pads=None),
    "Eomt": _edge(640, _BILINEAR, None, crops=False, pads="Eomt").having(
        size={"shortest_edge": 640, "longest_edge": 640}
    ),
    "Flava": _stretch(224, _BICUBIC, 224, pads=None).having(do_center_crop=True),
    "Gemma3 LayoutLMv2": _only(224, _BILINEAR),
    "GLPN": _only(32, _BILINEAR, sizes="GLPN").having(size_divisor=32),
    "GotOcr2": _only(384, _BICUBIC),
    "Idefics Pvt": _stretch(224, _BICUBIC),
    "LayoutLMv3": _stretch(224, _BILINEAR, pads=None),
    "Levit": _edge(224, _BICUBIC, 224, sizes="Levit"),
    "Llava": _edge(224, _BICUBIC, 224, pads="Llava"),
    "Mask2Former MaskFormer": replace(_DETR, sizes="MaskFormer", pads="MaskFormer").having(
        size_divisor=32, max_size=None
    ),
    "MobileNetV1": _MOBILENET,
    "MobileNetV2": replace(_MOBILENET, pads=None),
    "MobileViT": _edge(224, _BICUBIC, 256, pads=None),
    "OneFormer": _edge(800, _BILINEAR, None, crops=False, pads=None).having(size=_EDGES),
    "Ovis2": _stretch(384, _BICUBIC, pads=None),
    "OwlViT": _stretch(768, _BICUBIC, 768),
    "PI0": _edge(224, _BICUBIC, None).having(
        size={"max_height": 224, "max_width": 224}, do_pad=True, pad_size=224
    ),
    "PoolFormer": _edge(224, _BICUBIC, 224, sizes="PoolFormer").having(crop_pct=0.9),
    "PPChart2Table": _stretch(1024, _BICUBIC),
    "PPDocLayoutV4": _stretch(800, _BICUBIC, antialias=False),
    "PPLCNet": _stretch(256, _BILINEAR, 224, sizes="PPLCNet", pads=None).having(
        do_center_crop=True, resize_short=256
    ),
    "PPOCRV5ServerDet": _only(960, _BILINEAR, sizes="PPOCR", floats=True).having(
        limit_side_len=960, limit_type="max", max_side_limit=4000
    ),
    "PPOCRV5ServerRec": replace(_LINE, floats=True),
    "PPOCRV6SmallRec": replace(_LINE, antialias=False),
    "PromptDepthAnything": replace(_DPT, crops=False),
    "RfDetr": replace(_DETR, antialias=False, floats=True),
    "RTDetr": _stretch(640, _BILINEAR, crops=False, square=False),
    "Sam": _stretch(1024, _BILINEAR, sizes="Sam").having(
        size={"longest_edge": 1024}, do_pad=True, pad_size=1024
    ),
    "Sam2": _stretch(1024, _BILINEAR),
    "Sam3": _stretch(1008, _BILINEAR),
    "Sapiens2": _stretch([1024, 768], _BILINEAR, 224, sizes="Sapiens2", pads=None),
    "Segformer": _only(512, _BILINEAR),
    "SegGpt": _only(448, _BICUBIC),
    "Siglip": _stretch(224, _BICUBIC, square=False),
    "SLANeXt": _stretch(512, _BILINEAR, sizes="SLANeXt").having(do_pad=True, pad_size=512),
    "TextNet": _edge(640, _BILINEAR, 224, sizes="TextNet", pads=None).having(
        do_center_crop=False, size_divisor=32
    ),
    "Tipsv2 Tipsv2Dpt": _stretch(448, _BILINEAR),
    "VideoLlava": _edge(224, _BICUBIC, 224, pads=None, fixes_square=True),
    "VideoMAE": _edge(224, _BILINEAR, 224, pads=None),
    "Vilt": _edge(384, _BICUBIC, None, sizes="Vilt", crops=False, pads=None).having(
        size_divisor=32
    ),
    "ViT": _stretch(224, _BILINEAR),
    "Vivit": replace(_MOBILENET, pads=None, fixes_square=True),
    "Yolos": replace(_DETR, sizes="Yolos"),
}
HABITS = {name: group for names, group in _GROUPS.items() for name in names.split()}

_TILES = """
    Aria Cohere2Vision DeepseekOcr2 GraniteDocling Idefics3 Inkling Inkling2 Lfm2Vl Llama4 LlavaNext
    LlavaOnevision MiniCPMOcr MiniCPMV4_6 Mllama Molmo2 PerceptionLM Phi4Multimodal SmolVLM Step3p7
    UltraVBert UnlimitedOcr
"""
_PATCHES = """
    CohereCompass Cosmos3Edge Ernie4_5_VLMoe Ernie4_5_VL_Moe Fuyu Gemma4 Gemma4Unified Glm46V Glm4v
    Glm5Next Glmga GlmImage HunYuanVL HYV4VL Kimi_K25 MiniMaxM3VL MuseGlimmer NeoMME Ovis2_5
    PaddleOCRVL Qwen2VL Siglip2 VideoLlama3
"""
_REASONS = {
    _TILES: "cuts the image into tiles",
    _PATCHES: "turns the image into a list of patches",
    "Apertus1p5 Emu3 NemotronH_Omni_Reasoning_V3": "sizes the image by a budget of pixels",
    "DeepseekVL Janus": "keeps a least size for the short side",
    "DeepseekVLHybrid": "makes two images of different sizes",
    "Nougat PPFormulaNet": "crops margins that it finds in the picture",
    "Owlv2": "blurs the image before it resizes",
    "Perceiver": "crops a share of the frame before it resizes",
    "PPDocLayoutV2 PPDocLayoutV3": "clips between the two passes of OpenCV's bicubic filter",
    "Swin2SR ZoeDepth": "pads by mirroring the image",
    "UVDoc": "resizes with the corners aligned",
    "VitMatte": "adds a trimap to the image",
    "VitPose": "warps a box around each person",
}
REFUSED = {name: reason for names, reason in _REASONS.items() for name in names.split()}
# Switches of classes that are otherwise followed.
REFUSED_SWITCHES = {
    "crop_to_patches": "cuts the image into tiles",
    "do_split_image": "cuts the image into tiles",
    "do_pan_and_scan": "adds crops of the image",
    "do_align_long_axis": "turns the image by its orientation",
}
