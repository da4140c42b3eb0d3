"""How large a config may be, and the words for one that cannot be parsed."""

from __future__ import annotations

from normplugin.base.errors import NormpluginError

# Room for the largest real files, which list some 20,000 labels or characters.
MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000

REMEDY = "check that this is the preprocessing config"
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; {REMEDY}"
TOO_MANY = f"it holds more than {MAX_VALUES:,} values, counting YAML aliases in full; {REMEDY}"


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise NormpluginError(f"it is larger than {MAX_BYTES // 2**20} MiB; {REMEDY}")


def check_extent(data: object) -> None:
    level, count = [data], 0
    for _ in range(MAX_DEPTH + 1):
        count += len(level)
        if count > MAX_VALUES:
            raise NormpluginError(TOO_MANY)
        groups = [item for item in level if isinstance(item, dict | list)]
        if not groups:
            return
        level = [v for g in groups for v in (g.values() if isinstance(g, dict) else g)]
    raise NormpluginError(TOO_DEEP)


def malformed(
    kind: str, cause: object, *, is_cut: bool = False, is_meant: bool = True
) -> NormpluginError:
    """``is_cut`` says that it ends too early, and ``is_meant`` that it surely is of this kind."""
    cause = str(cause)[:200]
    if is_cut:
        return NormpluginError(
            f"it is not valid {kind} ({cause}); it looks truncated, so download or save it again"
        )
    if is_meant:
        return NormpluginError(f"it is not valid {kind} ({cause}); correct it, or save it again")
    return NormpluginError(
        f"it is in no format that normplugin reads (as {kind}: {cause}); {REMEDY}"
    )
