"""Turn a JSON, YAML, INI or protobuf text file into plain data, within fixed limits."""

from __future__ import annotations

import configparser
import json
import re
from contextlib import suppress
from pathlib import Path

from normplugin.base.errors import NormpluginError, first_line
from normplugin.base.sniff import open_problem
from normplugin.readers import limits, protobuf_text
from normplugin.readers.limits import malformed
from normplugin.readers.section import Section

# No JSON or YAML config starts with a bracket, but every INI file does.
_GROUP = re.compile(r"\[[^][,]+\]")
_INFER_CONFIG = re.compile(r"^[ \t]*infer_config\s*(:\s*)?\{", re.MULTILINE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_WIDE_TEXT = re.compile(rb"\xff\xfe|(\0\0)?\xfe\xff|\0?([\t-~]\0){4}")
_PICKLE = re.compile(rb"\x80[\x02-\x05]|PK\x03\x04.{0,300}data\.pkl", re.DOTALL)


def parse(path: Path) -> object:
    """The file's content as dicts, lists and scalars."""
    text, is_yaml = text_of(path), path.suffix.lower() in (".yaml", ".yml")
    lines = (line.strip() for line in text.splitlines())
    if text.lstrip().startswith(("{", "//", "/*")) and not is_yaml:
        data = _json(text)
    elif _GROUP.fullmatch(next((line for line in lines if line and line[0] != "#"), "")):
        data = _ini(text)
    elif _INFER_CONFIG.search(text) and not is_yaml:
        data = protobuf_text.parse(text)
    else:
        from normplugin.readers import yaml_text  # PyYAML is slow to import.

        data = yaml_text.parse(text, is_yaml)
    limits.check_extent(data)
    return data


def section_if_good(path: Path) -> Section:
    """For a file that only may be there. Empty if it is missing or cannot be parsed."""
    with suppress(NormpluginError):
        return Section.of(None if open_problem(path) else parse(path))
    return Section({})


def text_of(path: Path) -> str:
    with path.open("rb") as file:
        raw = file.read(limits.MAX_BYTES + 1)
    if _PICKLE.match(raw):
        raise NormpluginError(
            "it is a pickle, which normplugin never loads, as that can run code; load it yourself "
            "and call Normalization.from_scaler, or save its mean and std with numpy.savez"
        )
    if _CONTROL.search(raw) and not _WIDE_TEXT.match(raw):
        raise NormpluginError(
            f"it holds binary data in no format that normplugin reads; {limits.REMEDY}"
        )
    limits.check_size(len(raw))
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise NormpluginError("it is not UTF-8 text; save it as UTF-8")
    return text


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        raise NormpluginError(limits.TOO_DEEP) from None
    except ValueError as error:
        raise malformed("JSON", error, is_cut=text.count("{") > text.count("}")) from None


def _ini(text: str) -> object:
    parser = configparser.RawConfigParser(
        delimiters="=", strict=False, inline_comment_prefixes=["#"]
    )
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if len(lines) > limits.MAX_VALUES:
        raise NormpluginError(limits.TOO_MANY)
    is_ini = "[property]" in lines  # TOML starts as INI does.
    # The parser would collect every bad line, and take an indented one for part of the last value.
    for number, line in enumerate(lines, 1):
        if line and line[0] != "#" and "=" not in line[1:] and not _GROUP.match(line):
            cause = f"line {number} is neither key=value nor a [group]"
            raise malformed("INI", cause, is_cut=is_ini and number == len(lines), is_meant=is_ini)
    try:
        parser.read_file(lines)
    except configparser.Error as error:
        raise malformed("INI", first_line(error), is_meant=is_ini) from None
    return {name: dict(parser[name]) for name in parser.sections()}
