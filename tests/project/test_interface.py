"""Pins what users depend on: names, signatures and flags."""

import inspect
import re

import pytest

import normplugin
import ort_transforms
import ov_normplugin
from normplugin import NormpluginError
from tests.support.users import command, image_model

OUTPUTS = "output_normalization=None, output_format=None"
HOOK = (
    "normalization=None, input_format=None, *, move_to_preprocess=False, geometry=None, "
    f"freeze_weights=False, {OUTPUTS}"
)
VERBS = {
    "inspect": "model, *, freeze_weights=False",
    "optimize": "model, *, tune=False, shapes=None, freeze_weights=False, native=False",
    "bake": "model, normalization=None, input_format=None, *, geometry=None, channel_axis=None, "
    f"reverse_channels=False, freeze_weights=False, {OUTPUTS}, portable=False, "
    "native=False",
    "extract": "model, *, freeze_weights=False",
    "move_to_preprocess": "model",
    "lower": "model, *, keep=(), opset=None, freeze_weights=False",
    "fuse": "model, *, opset=None, freeze_weights=False",
    "verify": "original, other, *, tolerance=None, shapes=None, samples=None, timeout=None, "
    "memory=None",
    "NormalizationPass": HOOK,
}
SIGNATURES = {
    normplugin: {
        "Normalization": "mean=0, std=1, rescale=None, color=None, *, clip=None, "
        "standardize=None, epsilon=None, clip_normalized=None, origin=''",
        "InputFormat": "dtype=None, layout=None, color=None, yuv=None",
        "Geometry": "steps=(), frame=None",
        "NormpluginError": None,
        "Preprocessor": "normalization=None, input_format=None, geometry=None",
        "diagnose": "preprocess, normalization, *, color='rgb', layout=None, geometry=None",
    },
    ort_transforms: VERBS
    | {
        "register": "*, freeze_weights=False",
        "InferenceSession": "path_or_bytes, sess_options=None, providers=None, "
        "provider_options=None, *, normalization=None, input_format=None, "
        f"move_to_preprocess=False, geometry=None, freeze_weights=False, {OUTPUTS}, **kwargs",
    },
    ov_normplugin: VERBS | {"register": f"core=None, {HOOK}", "add_steps": "ppp, normalization"},
}
WRITING = "--output --shape --verify --no-verify --strict --tolerance --images --arrays"
WRITING += " --verbose --freeze-weights --timeout --memory"
FLAGS = {
    "inspect": "--json --profile --shape --runtime --freeze-weights",
    "verify": "--images --arrays --shape --tolerance --strict --timeout --memory",
    "bench": "--shape --runtime --seconds",
    "demo": "",
    "library": "",
    "optimize": f"{WRITING} --tune --native",
    "extract": f"{WRITING} --format",
    "lower": f"{WRITING} --keep --opset",
    "fuse": f"{WRITING} --opset",
    "bake": f"{WRITING} --preset --config --mean --std --rescale --input --dtype --layout --color "
    "--resize --filter --size --pad-value --write-config --yuv --crop-from --align --stride "
    "--clip --clip-normalized --standardize --epsilon --out-preset --out-mean --out-std "
    "--out-rescale --out-clip --out-dtype --out-layout --out-color --out-name --portable --native "
    "--model-color --channel-axis --mean_values --scale_values --scale --reverse_input_channels",
}


def signature(function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name[0] != "_"]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))[1:-1]


@pytest.mark.parametrize("package", SIGNATURES, ids=lambda package: package.__name__)
def test_names_and_signatures(package):
    found = {name: getattr(package, name) for name in package.__all__}
    assert SIGNATURES[package] == {
        name: None if value is NormpluginError else signature(value)
        for name, value in found.items()
    }


def test_configs_needs_no_import_of_its_own(monkeypatch):
    monkeypatch.delitem(vars(normplugin), "configs", raising=False)
    assert signature(normplugin.configs.load_by_input) == "path"


def test_results(runtime):
    def public(value):
        return {name for name in dir(value) if not name.startswith("_")}

    result = runtime.verbs.optimize(runtime.load(image_model()))
    assert public(result) == {
        "model",
        "report",
        "preprocessors",
        "normalizations",
        "output_normalizations",
        "geometries",
        "save",
    }
    assert public(result.report) == {"runtime", "changes", "refusals", "notes", "warnings", "brief"}
    found = runtime.verbs.inspect(result.model)
    assert public(found) == {
        "norms",
        "layers",
        "inputs",
        "report",
        "outputs",
        "config",
        "bake_flags",
        "as_dict",
    }
    assert " ".join(found.as_dict()) == (
        "format runtime norms layers inputs changes refusals notes outputs config bake_flags"
    )
    assert " ".join(found.inputs["image"]) == "dtype shape layout color record normalization advice"


@pytest.mark.parametrize("name", FLAGS)
def test_flags(name):
    columns = re.findall(r"^  (-\S+(?: \S+)*)", command(name, "--help").out, re.M)
    assert set(re.findall(r"--[\w-]+", " ".join(columns))) == {
        "--help",
        "--json",
        *FLAGS[name].split(),
    }
