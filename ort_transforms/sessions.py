"""Sessions for our own use, which no hook covers."""

from typing import Any

import onnxruntime

CPU = "CPUExecutionProvider"
# Where a model that is given as bytes has its external data.
FOLDER_KEY = "session.model_external_initializers_file_folder_path"


def plain_session(*args: Any, **kwargs: Any) -> Any:
    """A session on the model as it is, whatever is registered."""
    session = onnxruntime.InferenceSession.__new__(onnxruntime.InferenceSession)
    session._normplugin_hook = None
    session.__init__(*args, **kwargs)
    return session
