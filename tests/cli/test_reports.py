"""A report is short unless more is asked for."""

import json

from tests.support.users import BAKE_FRAMES, command, image_model, saved


def test_bake_says_what_to_feed_and_counts_the_rest(runtime, tmp_path):
    source, out = saved(image_model(), tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    words = ("bake", source, "-o", out, *BAKE_FRAMES, "--no-verify")
    _, feed, duty, counts, _ = command(*words).out.splitlines()
    assert feed.startswith("Feed 'image'") and duty.startswith("You must still resize")
    assert "1 BatchNorm" in counts and "Left alone" not in counts
    whole = command(*words, "--verbose").out
    assert "Baked into it" in whole and "a shift cannot cross the zero padding" in whole
    assert all(note in whole for note in json.loads(command(*words, "--json").out)["notes"])
    assert json.loads(command(*words, "--json").out)["notes"][1].startswith("Baked into it")
