"""Statistics of speech features: Kaldi's matrix, WeNet's sums and FunASR's ``am.mvn``."""

from __future__ import annotations

import re
import struct
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import parse_numbers
from normplugin.graph.tensors import Array
from normplugin.readers import limits
from normplugin.readers.parsing import text_of
from normplugin.readers.reading import Reading
from normplugin.readers.scaling import Scaling
from normplugin.readers.section import TYPE_THEM, Section, origin

# An archive puts a key before each matrix.
_BINARY = re.compile(rb"(?:[!-~]+ )?\0B(?=[A-Z<])")
_MATRIX = re.compile(rb"([DF])M \x04(.{4})\x04(.{4})", re.DOTALL)
_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:[^\s:=#[]+\s+)?\[\s*[-+.0-9][-+.0-9eE]*\s")
_NNET = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:Nnet|Splice|AddShift|Rescale)>")
_COMPONENT = re.compile(r"<(\w+)>\s+[0-9]+\s+[0-9]+\s[^][]{0,200}\[([^][]*)\]")
_LEAST_VARIANCE = 1e-20
_FEATURES = "Compute the speech features as in training; the model takes them, not the waveform."
_VARIANCE = "The file does not say whether the variance applies; for the mean alone, add --std 1."


def read(config: Section) -> Reading | None:
    if "mean_stat" not in config and "var_stat" not in config:
        return None
    sums, squares = config.numbers("mean_stat"), config.numbers("var_stat")
    return from_sums("WeNet", sums, squares, config.numbers("frame_num")[0])


def read_file(path: Path, head: bytes) -> Reading | None:
    """For the formats that are no tree of keys. ``head`` is the start of the file."""
    if _NNET.match(head):
        return _from_components(text_of(path))
    if start := _BINARY.match(head):
        limits.check_size(path.stat().st_size)
        return from_matrix("Kaldi", _binary_matrix(path.read_bytes()[start.end() :]))
    return from_matrix("Kaldi", _text_matrix(text_of(path))) if _TEXT.match(head) else None


def from_matrix(kind: str, matrix: Array) -> Reading:
    """One row of sums and their count, and one of sums of squares and a zero."""
    if matrix.ndim != 2 or len(matrix) != 2 or matrix.shape[1] < 2 or matrix[1, -1]:
        raise NormpluginError(
            "it holds numbers, but not CMVN's two rows of sums, which end in their count and in 0; "
            f"name the model's statistics, or {TYPE_THEM}"
        )
    return from_sums(kind, matrix[0, :-1], matrix[1, :-1], matrix[0, -1])


@np.errstate(all="ignore")  # What is not finite is refused afterwards.
def from_sums(kind: str, sums: ArrayLike, squares: ArrayLike, count: float) -> Reading:
    if np.shape(sums) != np.shape(squares) or not count >= 1:
        raise NormpluginError(
            f"it has {np.size(sums)} sums and {np.size(squares)} sums of squares over {count:g} "
            "frames; compute the statistics again"
        )
    mean = np.asarray(sums, np.float64) / count
    variance = np.asarray(squares, np.float64) / count - mean**2
    if (variance < -1e-3 * mean**2).any():  # More than the rounding of a text file explains.
        raise NormpluginError(
            "its sums of squares are too small for its sums; compute the statistics again"
        )
    std = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
    where = origin(kind, mean="the sums", std="the sums of squares")
    duties = _FEATURES, _VARIANCE
    return Scaling().then(mean, std).reading(None, where, channel_axis=-1, duties=duties)


def _binary_matrix(raw: bytes) -> Array:
    if not (header := _MATRIX.match(raw)):
        raise NormpluginError(f"it is a Kaldi file, but no plain matrix; {limits.REMEDY}")
    rows, columns = struct.unpack("<II", header[2] + header[3])
    dtype, body = np.dtype("<f8" if header[1] == b"D" else "<f4"), raw[header.end() :]
    if len(body) < (size := rows * columns * dtype.itemsize):
        raise limits.malformed("Kaldi data", "its matrix ends early", is_cut=True)
    _refuse_more(body[size:])
    return np.frombuffer(body[:size], dtype).reshape(rows, columns)


def _text_matrix(text: str) -> Array:
    body, end, rest = text.partition("[")[2].partition("]")
    if not end:
        raise limits.malformed("Kaldi text", "its matrix has no end", is_cut=True)
    _refuse_more(rest)
    values = np.array(parse_numbers(body, "the matrix"))
    return values if len(values) % 2 else values.reshape(2, -1)


def _refuse_more(rest: str | bytes) -> None:
    if rest.strip():
        raise NormpluginError(
            "it holds several matrices, as for each speaker, and a model takes one; pick one, or "
            "add them up with Kaldi's matrix-sum"
        )


def _from_components(text: str) -> Reading:
    """Each feature is shifted by one list, and multiplied by the other."""
    scaling, components = Scaling(), _COMPONENT.findall(text)
    if text.count("[") > text.count("]") or ("<Nnet>" in text and "</Nnet>" not in text):
        raise limits.malformed("Kaldi text", "its network has no end", is_cut=True)
    for name, body in components:
        values = np.array(parse_numbers(body, name))
        if name == "AddShift":
            scaling = scaling.then(mean=-values)
        elif name == "Rescale" and values.all():
            scaling = scaling.then(std=1 / values)
        elif name != "Splice" or (values.any() and scaling != Scaling()):
            raise NormpluginError(f"its {name[:40]!r} is no normalization of features; {TYPE_THEM}")
    if not {"AddShift", "Rescale"} & {name for name, _ in components}:
        raise NormpluginError(f"it has neither an AddShift nor a Rescale; {TYPE_THEM}")
    where = origin("FunASR", mean="AddShift", std="Rescale")
    stacking = f"Stack the frames as in training, to {len(scaling.mean)} features each."
    return scaling.reading(None, where, channel_axis=-1, duties=(_FEATURES, stacking))
