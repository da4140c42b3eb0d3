"""The feature extractors for sound in Hugging Face's ``preprocessor_config.json``."""

from __future__ import annotations

from collections.abc import Callable

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import ZScore
from normplugin.readers.reading import Reading
from normplugin.readers.section import Section, origin

_CLASSES = {
    "Wav2Vec2": "wav2vec2 wav2vec2-conformer hubert wavlm data2vec-audio sew sew-d unispeech "
    "unispeech-sat moonshine",
    "AST": "audio-spectrogram-transformer",
    "Speech2Text": "speech_to_text",
    "SpeechT5": "speecht5",
    "Whisper": "whisper",
}
# Early files name no class, and only wav2vec2's has these keys and no others.
_WAV2VEC2_KEYS = {
    *("do_normalize", "feature_size", "sampling_rate", "return_attention_mask"),
    *("padding_side", "padding_value", "processor_class"),
}
_UNBIASED = "standardizes its spectrogram by an unbiased variance"
_REFUSED = {
    "Whisper": "computes a spectrogram and scales it by its own maximum",
    "SeamlessM4T": _UNBIASED,
    "Parakeet": _UNBIASED,
}


def read(config: Section, model_type: Callable[[], str]) -> Reading | None:
    named = config.text("feature_extractor_type").removesuffix("FeatureExtractor")
    has_signs = named or "feature_size" in config or "do_normalize" in config
    if named not in _CLASSES and not ("sampling_rate" in config and has_signs):
        return None
    name, rate = named or _class(config, model_type()), config.number("sampling_rate", 16000)
    resample = f"Resample the sound to {rate:g} Hz, in one channel."
    if name in ("Wav2Vec2", "SpeechT5"):
        after = _standardizing(config, "do_normalize", name == "Wav2Vec2", ZScore((-1,), 1e-7))
        where = origin(f"Hugging Face, {name}", standardizing=config.source("do_normalize"))
        return Reading([0], [1], 1, None, where, after=after, is_sound=True, duties=(resample,))
    if name == "AST":
        return _ast(config, resample)
    if name == "Speech2Text":
        key = "do_ceptral_normalize"
        halves = {config.switch(each, True) for each in ("normalize_means", "normalize_vars")}
        if config.switch(key, True) and len(halves) > 1:
            raise _refusal(name, "applies only one of each clip's mean and variance")
        after = _standardizing(config, key, True, ZScore((-2,), 0)) if True in halves else ()
        where = origin(f"Hugging Face, {name}", standardizing=config.source(key))
        bank = _filter_bank(config, 80, "16-bit")
        return Reading(
            [0], [1], 1, None, where, after=after, channel_axis=-1, duties=(resample, bank)
        )
    raise _refusal(name, _REFUSED.get(name, "prepares sound in a way of its own"))


def _class(config: Section, kind: str) -> str:
    """For a file that names none. ``kind`` is the model's type, if that is known."""
    if name := next((name for name, kinds in _CLASSES.items() if kind in kinds.split()), ""):
        return name
    if not kind and config.data.keys() <= _WAV2VEC2_KEYS and config.number("feature_size", 1) == 1:
        return "Wav2Vec2"
    if not kind:
        raise NormpluginError(
            "it describes sound, but names no feature extractor; set feature_extractor_type, or "
            "keep the model's config.json beside it"
        )
    return kind


def _standardizing(config: Section, key: str, default: bool, step: ZScore) -> tuple[ZScore, ...]:
    if not config.switch(key, default):
        return ()
    if config.number("padding_value", 0) and config.switch("return_attention_mask"):
        raise NormpluginError(
            "it fills the padding with a padding_value, where normplugin puts 0; set that to 0, "
            "or keep the feature extractor in the application"
        )
    return (step,)


def _ast(config: Section, resample: str) -> Reading:
    mean, std = 0.0, 1.0
    sources = dict.fromkeys(("mean", "std"), config.label("do_normalize"))
    if config.switch("do_normalize", True):
        mean, std = config.number("mean", -4.2677393), 2 * config.number("std", 4.5689974)
        sources = {"mean": config.source("mean"), "std": f"twice {config.source('std')}"}
    length = f"Cut it, or pad it with zeros, to {config.whole('max_length', 1024)} frames."
    duties = resample, _filter_bank(config, 128, "-1..1"), length
    where = origin("Hugging Face, AST", **sources)
    return Reading([mean], [std], 1, None, where, channel_axis=-1, duties=duties)


def _filter_bank(config: Section, bins: int, samples: str) -> str:
    return (
        f"Compute Kaldi's log-mel filter bank of {config.whole('num_mel_bins', bins)} bins from "
        f"{samples} samples; the model takes that, not the waveform."
    )


def _refusal(name: str, reason: str) -> NormpluginError:
    return NormpluginError(
        f"its feature extractor {name[:40]!r} {reason}, which normplugin does not bake; "
        "keep the extractor in the application"
    )
