"""Puts preprocessing, and its inverse at an output, into a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.errors import NormpluginError
from normplugin.base.report import Duty, Report
from normplugin.forms import Target
from normplugin.graph.nodes import Graph, Value
from normplugin.inputs import networks, planning, wording
from normplugin.inputs.fitting import Fitting
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.inputs.requests import PerInput, Request, by_port
from normplugin.pipeline import inserting
from normplugin.pipeline.matching import Matched, match
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import Record
from normplugin.pipeline.steps import ToLevels
from normplugin.verbs import cautions
from normplugin.verbs.optimizing import editable, simplify

Plans = dict[str, tuple[Request, Pipeline]]


@dataclass(frozen=True)
class BakeOrder:
    """``skip_if_met``: a model whose record already says the same is passed on.

    ``shapes`` fix the inputs that get a geometry, and the key None means the image input.
    ``owed`` is a geometry that is not baked, of which the report reminds the caller.
    ``portable`` asks for the forms that suit any device.
    """

    normalization: PerInput[Normalization] = None
    input_format: PerInput[InputFormat] = None
    channel_axis: int | None = None
    reverse_channels: bool = False
    skip_if_met: bool = False
    geometry: PerInput[Geometry | Fitting | str] = None
    shapes: Mapping[str | None, Sequence[int]] = field(default_factory=dict)
    owed: Geometry | None = None
    output_normalization: PerInput[Normalization] = None
    output_format: PerInput[InputFormat] = None
    portable: bool = False


def bake(document: Document[Any], order: BakeOrder) -> Report:
    if order.portable and document.target.kernels:
        raise NormpluginError("our own operators are not portable; give --native or --portable")
    if order.portable:
        document.target = Target(cpu=False)
    graphs, record = editable(document), document.record
    main, outputs = graphs[0], document.outputs(graphs[0])
    shapes = {name: x.shape for name, x in main.inputs.items()}
    before, after = match(record.inputs, main.inputs), match(record.outputs, outputs)
    ins, outs = _requests(document, order, before, after)
    fed = _plan_inputs(document, main, _unmet(ins, before, order))
    baked = before.fitting | {name: pipeline for name, (_, pipeline) in fed.items()}
    given = _plan_outputs(main, outputs, _unmet(outs, after, order), baked)
    if learnt := [name for name in fed if shapes[name] not in (None, main.inputs[name].shape)]:
        # A size that was dynamic tells more of every tensor, so the model is read again.
        for name in learnt:
            inserting.retype(main, name, main.inputs[name].dtype)
        document.write(graphs)
    needs_room = any(
        each.frames or not each.is_linear for _, each in (*fed.values(), *given.values())
    )
    if (needs_room and document.make_room_for_steps()) or learnt:
        return bake(document, order)

    report = document.new_report()
    for name, (request, pipeline) in fed.items():
        report.notes += wording.baked(name, pipeline, request)
        report.notes += wording.left_to_do(pipeline, request, order.owed, main.inputs)
        report.notes += cautions.at_input(document, name, main.inputs[name], pipeline, request)
        report.notes += cautions.of_padding(name, main.inputs, pipeline)
        report.notes += cautions.of_lost_inputs(name, before)
    if document.target == Target() and any(each.framing for _, each in fed.values()):
        report.notes.append(Duty(f"{document.framing_limit}; --portable writes them for those."))
    for name, (request, pipeline) in given.items():
        report.notes += wording.baked(name, pipeline, request)
        report.notes += cautions.at_output(name, outputs[name], pipeline)
        y = outputs[name]
        inserting.append(main, y, name, pipeline, document.is_only_returned(y))
    for name, (_, pipeline) in fed.items():
        inserting.insert(main, name, pipeline)
    simplify(document, graphs, report)
    document.write(graphs)
    if fed or given:
        new = {name: pipeline for name, (_, pipeline) in given.items()}
        document.set_record(Record(before.stale | baked, after.stale | after.fitting | new))
    return report


def _requests(
    document: Document[Any], order: BakeOrder, inputs: Matched, outputs: Matched
) -> tuple[dict[str, Request], dict[str, Request]]:
    given = {"normalization": order.normalization, "format": order.input_format}
    ins = by_port(
        "input", inputs.ports, inputs.fitting, document.own_name, **given, geometry=order.geometry
    )
    given = {"normalization": order.output_normalization, "format": order.output_format}
    outs = by_port("output", outputs.ports, outputs.fitting, document.own_name, **given)
    if not (ins or outs):
        raise NormpluginError(
            "nothing to bake; give a normalization, an input format or a geometry"
        )
    shapes = {name and document.own_name(name): shape for name, shape in order.shapes.items()}
    for name, request in ins.items():
        ins[name] = replace(
            request,
            channel_axis=order.channel_axis,
            reverse_channels=order.reverse_channels,
            shape=shapes.get(name) or shapes.get(None),
            mask=networks.mask_for(inputs.ports, name, request),
        )
    if not ins:
        outs = {name: replace(each, channel_axis=order.channel_axis) for name, each in outs.items()}
    return ins, outs


def _unmet(requests: dict[str, Request], record: Matched, order: BakeOrder) -> dict[str, Request]:
    """A port that was baked is not baked again, whatever has since been done to the model."""
    for name, request in requests.items():
        if (baked := record.baked.get(name)) and not (
            order.skip_if_met and planning.is_met_by(request, name, baked)
        ):
            raise NormpluginError(
                f"{baked.port} {name!r} is already baked ({wording.summary(baked)}); "
                "bake the original model, or use extract first"
            )
        for old, stale in record.stale.items():
            is_only_port = old not in record.ports and len(record.ports) == 1
            if stale.is_baked and not baked and (old == name or is_only_port):
                raise NormpluginError(
                    f"{stale.port} {name!r} is already baked, and was edited since, as "
                    f"{record.why(old)}; bake the original model"
                )
    return {name: request for name, request in requests.items() if name not in record.baked}


def _plan_inputs(document: Document[Any], graph: Graph, requests: Mapping[str, Request]) -> Plans:
    plans = {}
    for name, request in requests.items():
        network = networks.at_input(graph, name, request, document.declared_channel_axis(name))
        # So that extract can give the network's dynamic sizes their names back.
        names = document.size_names(name)
        if network.shape:
            shape = tuple(size or names.get(axis) for axis, size in enumerate(network.shape))
            network = replace(network, shape=shape)
        x = graph.inputs[name]
        unbatched = document.declares_no_batch(name) or (x.rank == 3 and networks.lacks_batch(x))
        plans[name] = (
            request,
            planning.for_input(name, network, request, unbatched, ToLevels.read_by(x)),
        )
    return plans


def _plan_outputs(
    graph: Graph,
    outputs: Mapping[str, Value],
    requests: Mapping[str, Request],
    inputs: Mapping[str, Pipeline],
) -> Plans:
    plans, color = {}, next(filter(None, (each.inner.color for each in inputs.values())), None)
    for name, request in requests.items():
        if (y := outputs[name]).is_input or y.constant or graph.outputs.count(y) > 1:
            raise NormpluginError(
                f"output {name!r} is also an input, a weight or another output; "
                "export it through an Identity"
            )
        network = networks.at_output(y, name, request, color)
        plans[name] = request, planning.for_output(name, network, request)
    return plans
