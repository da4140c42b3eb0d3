import json

import pytest


@pytest.fixture
def save(tmp_path):
    def write(content, name="config"):
        text = json.dumps(content) if isinstance(content, dict) else content
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write
