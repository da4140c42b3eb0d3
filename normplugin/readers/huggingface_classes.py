"""What each image processor of transformers 5.27 does with a key that its file leaves out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from normplugin.readers.presets import PRESETS


@dataclass(frozen=True)
class Processor:
    """The defaults and fixed habits of one class. ``Processor()`` stands for an unknown one."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    do_normalize: bool = True
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    # Its code ignores image_mean, image_std and do_normalize.
    never_normalizes: bool = False
    # When it turns RGB into BGR, relative to normalizing, and the key that can stop it.
    flips: Literal["before", "after"] | None = None
    flip_key: str | None = None
    # Switches that are on by default.
    switches: tuple[str, ...] = ()
    # It scales each image by that image's own statistics.
    per_image: bool = False


def _like(preset: str) -> Processor:
    numbers = PRESETS[preset]
    return Processor(numbers.mean, numbers.std)


_HALF, _CLIP, _IMAGENET, _UNIT = map(_like, ("inception", "clip", "imagenet", "unit"))
_RESCALE_ONLY = Processor(never_normalizes=True)
_MATCHER = replace(_RESCALE_ONLY, switches=("do_grayscale",))
_PADDLE = Processor((0.406, 0.456, 0.485), (0.225, 0.224, 0.229), flips="after")

_HALF_NAMES = """
    Apertus1p5 Aria Beit ConvNext Cosmos3Edge DeepseekOcr2 DeiT DepthPro Donut DPT Fuyu Gemma3
    Idefics2 Idefics3 Inkling2 Kimi_K25 LayoutLMv3 Lfm2Vl Llama4 MiniCPMOcr MiniCPMV4_6 Mllama
    MobileNetV1 MobileNetV2 Molmo2 MuseGlimmer NeoMME Ovis2_5 PerceptionLM Phi4Multimodal PI0
    PPOCRV5ServerRec PromptDepthAnything Sam3 Siglip Siglip2 SmolVLM UltraVBert UnlimitedOcr
    VideoLlama3 VideoMAE Vilt ViT VitMatte ZoeDepth
"""
_CLIP_NAMES = """
    Bit Blip BridgeTower ChineseCLIP CLIP Cohere2Vision CohereCompass DeepseekVL DeepseekVLHybrid
    Emu3 Ernie4_5_VLMoe Flava Glm46V Glm4v Glm5Next Glmga GlmImage GotOcr2 GraniteDocling HunYuanVL
    HYV4VL Idefics Inkling Janus Llava LlavaNext LlavaOnevision MiniMaxM3VL
    NemotronH_Omni_Reasoning_V3 Ovis2 Owlv2 OwlViT PaddleOCRVL Pixtral PPChart2Table Qwen2VL
    VideoLlava
"""
_IMAGENET_NAMES = """
    ConditionalDetr DeformableDetr Detr DINOv3ViT Eomt GroundingDino Levit Mask2Former MaskFormer
    Nougat OneFormer Perceiver PoolFormer Pvt RfDetr Sam Sam2 Sapiens2 Segformer SegGpt SLANeXt
    TextNet VitPose Yolos
"""
_GROUPS = {
    _HALF_NAMES: _HALF,
    _CLIP_NAMES: _CLIP,
    _IMAGENET_NAMES: _IMAGENET,
    "Ernie4_5_VL_Moe": _CLIP,  # A former spelling.
    "Chameleon": Processor((1,) * 3, (1,) * 3, rescale_factor=0.0078),
    "CHMv2": Processor((0.42, 0.411, 0.296), (0.213, 0.156, 0.143)),
    "EfficientLoFTR LightGlue SuperGlue": _MATCHER,
    "EfficientNet": replace(_HALF, switches=("include_top",)),
    "Gemma4 Gemma4Unified": replace(_UNIT, do_normalize=False),
    "GLPN Tipsv2 Tipsv2Dpt": Processor(do_normalize=False),
    "ImageGPT": replace(_HALF, switches=("do_color_quantize",)),
    "Kosmos2_5 Pix2Struct": Processor(per_image=True),
    "LayoutLMv2": replace(_RESCALE_ONLY, do_rescale=False, flips="before"),
    "MobileViT": replace(_RESCALE_ONLY, flips="after", flip_key="do_flip_channel_order"),
    "PPDocLayoutV2 PPDocLayoutV3 PPDocLayoutV4": _UNIT,
    "PPFormulaNet": Processor((0.7931,) * 3, (0.1738,) * 3),
    "PPLCNet PPOCRV5ServerDet": _PADDLE,
    "PPOCRV6SmallRec": replace(_HALF, flips="before"),
    "RTDetr": replace(_IMAGENET, do_normalize=False),
    "SuperPoint Swin2SR": _RESCALE_ONLY,
    "Tvp": replace(_HALF, flips="after", flip_key="do_flip_channel_order"),
    "UVDoc": Processor(do_normalize=False, flips="after"),
    "Vivit": replace(_HALF, rescale_factor=1 / 127.5, switches=("offset",)),
}
PROCESSORS = {name: group for names, group in _GROUPS.items() for name in names.split()}

# The model types whose processor has another name.
_BORROWERS = {
    "Beit": "data2vecvision",
    "Bit": "dinov2 focalnet hiera pixio",
    "Blip": "blip2 instructblip",
    "CLIP": "aimv2 altclip florence2 git groupvit kosmos2 metaclip2 mlcd vipllava xclip",
    "ConvNext": "convnextv2 cvt regnet resnet",
    "Detr": "omdetturbo tabletransformer",
    "Donut": "donutswin",
    "DPT": "depthanything",
    "EfficientNet": "align",
    "LayoutLMv2": "layoutxlm",
    "LayoutLMv3": "udop",
    "MobileViT": "mobilevitv2",
    "Pvt": "pvtv2",
    "Sam": "samhq",
    "Segformer": "upernet",
    "Siglip": "colpali gemma3n paligemma",
    "ViT": "clipseg dinat ijepa mgpstr swiftformer swin swinv2 trocr vitmae vitmsn",
}


def class_of(model_type: str) -> str:
    """The processor that transformers picks for a model, or "" if that is not known."""
    plain = model_type.replace("-", "").replace("_", "").lower()
    own = (name for name in PROCESSORS if name.replace("_", "").lower() == plain)
    return next(own, "") or next((k for k, v in _BORROWERS.items() if plain in v.split()), "")
