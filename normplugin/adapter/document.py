"""What an adapter provides: a private copy of a model, in that runtime's own format."""

from __future__ import annotations

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar

from normplugin.base import files, requirements
from normplugin.base.errors import NormpluginError
from normplugin.base.folders import Scratch
from normplugin.base.report import Entry, Report
from normplugin.base.sniff import open_problem
from normplugin.forms import Operators, Table, Target, choose_forms
from normplugin.graph.nodes import Graph, Value
from normplugin.graph.tensors import Array, DType
from normplugin.graph.writing import Editor, write_back
from normplugin.pipeline import inserting, marks
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import Record, decode, encode
from normplugin.recognise import recognise

ModelT = TypeVar("ModelT")
Feeds: TypeAlias = Mapping[str, Array]
# Gives the outputs by name, in the model's order.
Runner: TypeAlias = Callable[[Feeds], dict[str, Any]]
# As the runtime would run a model, without its optimizations, or with arithmetic in float64.
Mode: TypeAlias = Literal["optimized", "plain", "exact"]


def told_apart(outputs: Sequence[str]) -> list[str]:
    """A model may list one output twice."""
    return [name + "'" * outputs[:at].count(name) for at, name in enumerate(outputs)]


class Document(ABC, Generic[ModelT]):
    """``source`` is a path or a loaded model, and is never changed."""

    runtime: ClassVar[str]
    suffix: ClassVar[str]
    # The widest type in which the runtime really computes.
    widest_float: ClassVar[str] = "f64"
    # What makes the benchmark's models clearly faster when rewritten, as reports call it.
    pays_to_rewrite: ClassVar[tuple[str, ...]] = ()
    # The kinds of norm that run faster through the hook than any file can.
    faster_when_hooked: ClassVar[tuple[str, ...]] = ()
    # Where the usual form of a Framing does not run.
    framing_limit: ClassVar[str]

    def __init__(self, source: Any) -> None:
        requirements.check(type(self).__module__)
        self.source = source
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.changed = False
        self.target = Target()
        # What was done while loading, and a folder that the model's weights may be mapped from.
        self.notes: list[str] = []
        self.changes: list[Entry] = []
        self.scratch: object = None
        # Why the model cannot be rewritten, if it cannot.
        self.obstacle = ""
        if self.path:
            files.check_not_interrupted(self.path)
            if problem := open_problem(self.path):
                raise NormpluginError(problem)

    def reopened(self) -> Self:
        """Another copy of the source."""
        return type(self)(self.source)

    def write_natively(self) -> None:
        """Let the file hold our own operators."""
        raise NormpluginError("--native applies to ONNX only; write an .onnx file, or use the hook")

    def new_report(self) -> Report:
        return Report(self.runtime, list(self.changes), notes=list(self.notes))

    def replaceable_weights(self) -> list[str]:
        """The weights that are also listed as inputs, where the format has such."""
        return []

    def freeze_weights(self) -> None:
        """Make the replaceable weights constants."""
        return

    def graphs(self, framings: Mapping[str, Framing] | None = None) -> list[Graph]:
        """The model's scopes with their spellings recognised: the main graph, then inner ones."""
        graphs = self.lift()
        marks.seal(graphs[0], framings or {})
        for graph in graphs:
            recognise(graph)
        return graphs

    def write(self, graphs: list[Graph]) -> None:
        # Inner graphs first: their new nodes may read outer values that are about to move.
        edited = [graph for graph in reversed(graphs) if graph.changed]
        for graph in edited:
            write_back(graph, self.editor(graph))
        if edited:
            self.changed = True
            self.tidy()

    @property
    def record(self) -> Record:
        return decode(self.read_record())

    def set_record(self, record: Record) -> None:
        self.write_record(encode(record))
        self.changed = True

    def declare(self, pipelines: Mapping[str, Pipeline]) -> None:
        """Apply these as this format's declared preprocessing: by default, a canonical prefix."""
        graph = self.lift()[0]
        for name, pipeline in pipelines.items():
            inserting.insert(graph, name, pipeline, declared=True)
        choose_forms(graph, self.forms(), Report(self.runtime), only_ours=True)
        self.write([graph])

    def declares_no_batch(self, name: str) -> bool:
        return False

    def size_bounds(self, name: str) -> dict[int, range]:
        """The sizes that an input declares for its dynamic axes, where the format has bounds."""
        return {}

    def size_names(self, name: str) -> dict[int, str]:
        """What the model calls an input's dynamic sizes, by axis."""
        return {}

    def make_room_for_steps(self) -> bool:
        """Change a model that lacks the operators to resize and round, and say if it was one."""
        return False

    def own_name(self, name: str) -> str:
        """A port's name in the graph and the record, where the format allows it several."""
        return name

    def kinds_to_keep(self, keep: Collection[str], opset: int | None) -> set[str]:
        """Those of ``keep`` whose operators can be carried to ``opset``."""
        if opset is not None:
            raise NormpluginError("an opset applies to ONNX only; write an .onnx file instead")
        return set(keep)

    def operator_kinds(self) -> set[str]:
        """The kinds of norm whose operators an opset may lack. "" stands for those that all do."""
        return set()

    def spell_out_labels(self) -> None:
        """Write the way in which a classifier names its result in operators that others have."""
        return

    def opset_for_statistics(self) -> int | None:
        """The opset to move to, if the model's own cannot spell out a norm."""
        return None

    def convert(self, opset: int) -> None:
        raise NotImplementedError

    def save(
        self, path: Path, check: Callable[[Path], object] | None = None, last_use: bool = False
    ) -> None:
        """``check`` sees the file as written, before it takes the place of any other."""
        with files.staged(path, self.path, self.weight_files) as place:
            self.dump(place)
            if check:
                check(place)
            if files.is_source(path, self.path) and self.weight_files():
                self._leave_source(None if last_use else place)

    def _leave_source(self, written: Path | None) -> None:
        """Windows replaces no file that is mapped, so carry on from a copy of what was written."""
        state: dict[str, Any] = {}
        if written:
            scratch = Scratch()
            shutil.copytree(written.parent, copy := Path(scratch.name, "model"))
            state = vars(type(self)(copy / written.name)) | {"_scratch": scratch}
        self.__dict__ = state | {"source": self.source, "path": self.path, "changed": True}

    @abstractmethod
    def weight_files(self) -> list[Path]:
        """The files beside the source that hold its weights."""

    @abstractmethod
    def lift(self) -> list[Graph]: ...

    @abstractmethod
    def outputs(self, graph: Graph) -> dict[str, Value]:
        """Those of the main graph, by name."""

    @abstractmethod
    def is_only_returned(self, output: Value) -> bool:
        """Whether nothing in the model reads it."""

    @abstractmethod
    def editor(self, graph: Graph) -> Editor: ...

    @abstractmethod
    def isolate(self, x: Value, y: Value, dtype: DType) -> None:
        """Keep only what computes ``y``, of this type, from the input ``x``."""

    @abstractmethod
    def tidy(self) -> None:
        """Make the model whole again after its graphs were edited."""

    @abstractmethod
    def forms(self) -> Table:
        """The forms that suit ``target``."""

    @abstractmethod
    def operators(self) -> Operators: ...

    @abstractmethod
    def declared_channel_axis(self, name: str) -> int | None: ...

    @staticmethod
    @abstractmethod
    def read_metadata(path: Path) -> tuple[dict[str, str], list[list[int]]]:
        """A file's text entries, and its inputs' shapes with 0 for a size that is not fixed."""

    @abstractmethod
    def read_record(self) -> str | None: ...

    @abstractmethod
    def write_record(self, text: str | None) -> None: ...

    @abstractmethod
    def model(self) -> ModelT: ...

    @abstractmethod
    def dump(self, path: Path) -> None:
        """Write the model, and any weights beside it, into an empty folder."""

    @abstractmethod
    def runner(self, optimized: bool = True) -> Runner:
        """Run on the CPU at full precision, with or without the runtime's own optimizations."""

    @abstractmethod
    def opener(self) -> Callable[[Path, Mode], Runner]:
        """A module's function that loads a file, which another process can import and call."""
