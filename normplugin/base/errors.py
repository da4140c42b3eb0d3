"""The one exception family, and how other errors join it."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# Native libraries have no exception type for a lack of memory, only these words.
_NO_MEMORY = (
    r"bad[ _]alloc|(Failed to|Cannot) allocate|Arena alloc failed|failed to map segment"
    r"|pthread_create (has )?failed|can't start new thread|paging file is too small"
)


class NormpluginError(ValueError):
    """Bad input. The message names the cause and the remedy."""


@contextmanager
def explained() -> Iterator[None]:
    """A damaged model can fail anywhere, in any way. Callers still get the one exception family."""
    try:
        yield
    except Exception as error:
        # Whoever passed these on may have blamed the model.
        if lacks_memory(error):
            problem = "there is not enough memory; close other programs, or use a larger machine"
        elif isinstance(error, NormpluginError) and isinstance(error, ImportError):
            raise
        elif cause := next(filter(_is_failed_import, _causes(error)), None):
            problem = f"a package does not load ({first_line(cause)}); reinstall it"
        elif isinstance(error, NormpluginError):
            raise
        elif isinstance(error, OSError):
            problem = f"{first_line(error)}; check the free memory and disk"
        else:
            problem = (
                f"the model is invalid, or normplugin has a bug ({type(error).__name__}: "
                f"{first_line(error)}); export it again, and report this if its runtime loads it"
            )
        raise NormpluginError(problem) from error


def lacks_memory(error: BaseException) -> bool:
    """Our own messages are not searched, as they hold names from the model."""
    return any(
        isinstance(cause, MemoryError)
        or getattr(cause, "errno", None) == errno.ENOMEM
        or (not isinstance(cause, NormpluginError) and re.search(_NO_MEMORY, str(cause)))
        for cause in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_failed_import(error: BaseException) -> bool:
    """A broken package can raise anything while its module runs."""
    place = error.__traceback__
    while place and place.tb_frame.f_code.co_name != "<module>":
        place = place.tb_next
    return not isinstance(error, NormpluginError) and bool(place or isinstance(error, ImportError))


def first_line(error: BaseException | str, limit: int = 240) -> str:
    """The telling part of a runtime's long message."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    telling = [line for line in lines if not line.startswith(("Exception from", "Check '"))]
    return " ".join(telling or lines or [type(error).__name__])[:limit]


def check_choice(what: str, value: object, valid: Iterable[str]) -> None:
    """Refuse a value that is neither None nor valid, and list the valid ones."""
    choices = list(valid)
    if value is not None and not (isinstance(value, str) and value in choices):
        raise NormpluginError(f"unknown {what} {value!r}; use one of: {', '.join(choices)}")
