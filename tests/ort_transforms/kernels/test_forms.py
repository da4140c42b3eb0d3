"""What the hook hands to the kernels, and that the outputs stay those of the reference."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import ort_transforms
from normplugin.native import library
from ort_transforms.kernels.protos import attribute, walk
from ort_transforms.kernels.reorders import BLOCKED
from tests.support.activations import ACTIVATIONS, gelu
from tests.support.checks import table
from tests.support.nets import EPSILON, Net, describe
from tests.support.reference import evaluate
from tests.support.runtimes import error
from tests.support.spellings import SPELLINGS, spelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

C = 32
BENDS = {
    "relu": lambda n, x: n.op("Relu", x),
    "leaky_relu": lambda n, x: n.op("LeakyRelu", x, alpha=-0.3),
    "leaky_relu by channel": lambda n, x: n.op("PRelu", x, n.normal(C, 1, 1)),
    "leaky_relu at run time": lambda n, x: n.op("PRelu", x, n.input(2, C, 1, 1)),
    "silu": ACTIVATIONS["silu"],
    "gelu": gelu,
    "tanh_gelu": ACTIVATIONS["tanh gelu"],
}


@pytest.fixture
def hooked(cache_folder):
    """Checks the outputs, and gives the kernels and the other operators that the session runs."""

    def run(n, *outputs, reference=None):
        model = outputs[0] if isinstance(outputs[0], onnx.ModelProto) else n.model(outputs)
        actual = ort_transforms.InferenceSession(model.SerializeToString()).run(None, n.feeds)
        assert error(evaluate(reference or model, n.feeds), actual) <= 1e-5
        files = list(cache_folder.glob("*/*.onnx"))
        loaded = onnx.load(files[0], load_external_data=False) if files else model
        # Only a graph that the runtime has written names this domain.
        assert not files or BLOCKED in {opset.domain for opset in loaded.opset_import}
        nodes = list(walk(loaded.graph.node))
        others = {node.op_type for node in nodes if node.domain != library.DOMAIN}
        return [node for node in nodes if node.domain == library.DOMAIN], others - {"Identity"}

    return run


def image(n):
    return n.input(2, C, 5, 6)


def instance(n, x):
    return n.op("InstanceNormalization", x, n.signed(C), n.normal(C), epsilon=EPSILON)


def layer(n, x):
    return n.conv(x, C, C, 3, 3, pads=[1] * 4)


NORMS = [name for name, (kind, *_) in SPELLINGS.items() if kind in ("group", "instance")]
NORMS += ["response", "channels-first response"]


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("name", NORMS)
def test_every_spelling_becomes_one_kernel(hooked, name, sizes):
    _, n, model = spelled(name, sizes)
    found, others = hooked(n, model)
    assert (len(found), others) == (1, set())


@pytest.mark.parametrize("name", sorted(SPELLINGS.keys() - {*NORMS, "channels-first layer"}))
def test_other_norms_get_none(hooked, name):
    _, n, model = spelled(name)
    assert not hooked(n, model)[0]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_types_get_none(cache_folder, dtype):
    _, n, model = spelled("spelled instance", dtype=dtype)
    actual = ort_transforms.InferenceSession(model.SerializeToString()).run(None, n.feeds)
    assert error(evaluate(model, n.feeds), actual) <= 1e-2
    assert not list(cache_folder.glob("*/*.onnx"))


@pytest.mark.parametrize("name", BENDS)
def test_activations_join_on_both_sides(hooked, name):
    n = Net()
    (kernel,), others = hooked(n, BENDS[name](n, instance(n, BENDS[name](n, image(n)))))
    assert attribute(kernel, "before") == attribute(kernel, "after") == name.split()[0].encode()
    assert not others


STAYING = {
    "another slope inside the sigmoid": ACTIVATIONS["quick gelu"],
    "an upper bound": lambda n, x: n.op("Clip", x, n.const(0), n.const(1)),
    "a slope by position": lambda n, x: n.op("PRelu", x, n.normal(6)),
    "the norm as a slope": lambda n, x: n.op("PRelu", image(n), x),
    "a scale by position": lambda n, x: n.op("Mul", x, n.input(2, 1, 5, 6)),
    "a residual that broadcasts": lambda n, x: n.op("Add", x, n.input(1, C, 5, 6)),
    "a scale that adds an axis": lambda n, x: n.op("Mul", x, n.input(1, 1, 1, 1, 1)),
    "a square": lambda n, x: n.op("Mul", x, x),
}


@table("build", STAYING)
def test_what_only_looks_fusable_stays(hooked, build):
    n = Net()
    (kernel,), others = hooked(n, build(n, instance(n, image(n))))
    assert others and not attribute(kernel, "after") and len(kernel.input) == 3


def test_tensors_that_others_read_stay(hooked):
    n = Net()
    x = gelu(n, image(n))
    y = instance(n, x)
    (kernel,), _ = hooked(n, x, y, n.op("Relu", y))
    assert not (attribute(kernel, "before") or attribute(kernel, "after"))


def test_a_rectifier_stays_in_its_convolution(hooked):
    n = Net()
    (kernel,), others = hooked(n, instance(n, n.op("Relu", layer(n, image(n)))))
    assert not attribute(kernel, "before") and "Relu" not in others


@pytest.mark.parametrize(
    "shape", [(2, C, 1, 1), (1, C, 1, 1), (C, 1, 1), (2, 1, 1, 1), ()], ids=str
)
def test_a_scale_and_bias_that_arrive_at_run_time(hooked, shape):
    n = Net()
    scale, bias = (n.feed(np.array(n.rng.normal(0, 1, shape))) for _ in range(2))
    y = n.op("Add", n.op("Mul", scale, instance(n, image(n))), bias)
    (kernel,), _ = hooked(n, n.op("Relu", y))
    assert attribute(kernel, "after") == b"relu"


def test_a_scale_that_may_widen_the_batch_stays(hooked):
    n = Net()
    x, scale = (
        n.input(1, C, 5, 6, declared=["a", C, 5, 6]),
        n.input(3, C, 1, 1, declared=["b", C, 1, 1]),
    )
    assert hooked(n, n.op("Mul", instance(n, x), scale))[1] == {"Mul"}


@pytest.mark.parametrize("declared", [[2, C, 5, 6], None], ids=["known rank", "unknown rank"])
@pytest.mark.parametrize(("opset", "count"), [(17, C), (18, 4), (21, C)])
def test_an_operators_parameters_as_inputs(hooked, opset, count, declared):
    n = Net(opset=opset, ir_version=10)
    operands = image(n), n.input(count), n.input(count)
    groups = {"num_groups": 4} if opset > 17 else {}
    name = "GroupNormalization" if groups else "InstanceNormalization"
    model = n.model([n.op(name, *operands, epsilon=EPSILON, **groups)])
    for end in (model.graph.input[0], model.graph.output[0]):
        end.CopyFrom(describe(end.name, n.dtype, declared))
    found, others = hooked(n, model)
    assert (len(found), others) == (1, set())


def test_adaptive_instance_norm_along_time(hooked):
    n = Net()
    x = n.normalize(n.input(1, C, 50, declared=[1, C, "time"]), 2)
    y = n.op("Add", n.op("Mul", n.input(1, C, 1), x), n.input(1, C, 1))
    found, others = hooked(n, n.op("LeakyRelu", y, alpha=0.2))
    assert (len(found), others) == (1, set())


def test_a_residual_block_runs_without_a_pass_of_its_own(hooked):
    n = Net()
    x = image(n)
    branches = [instance(n, layer(n, x)) for _ in range(2)]
    found, others = hooked(n, layer(n, n.op("Relu", n.op("Add", *branches))))
    assert len(found) == 2 and others <= {"Conv", "ReorderInput", "ReorderOutput"}


def test_shapes_of_fused_tensors_can_still_be_read(hooked):
    n = Net()
    x = gelu(n, n.input(2, C, 5, 6, declared=["batch", C, "rows", 6]))
    y = instance(n, x)
    scaled = n.op("Mul", y, n.input(C, 1, 1))
    ones = [n.op("Expand", n.const(1), n.op("Shape", gone)) for gone in (x, y, scaled)]
    (kernel,), _ = hooked(n, n.op("Relu", scaled), *ones)
    assert attribute(kernel, "before") and attribute(kernel, "after")


def test_a_shape_that_the_file_declares_wrongly_is_not_believed(hooked):
    n = Net()
    y = instance(n, n.input(2, C, 5, 6, declared=[2, C, "rows", "columns"]))
    model = n.model([n.op("Expand", n.const(1), n.op("Shape", y)), n.op("Neg", y)])
    declared = onnx.ModelProto.FromString(model.SerializeToString())
    declared.graph.value_info.append(describe(y, n.dtype, [2, C, 7]))
    assert len(hooked(n, declared, reference=model)[0]) == 1


def test_in_a_branch(hooked):
    n = Net()
    x = layer(n, image(n))
    y = n.branch(n.feed(np.array(True)), lambda: instance(n, x), lambda: n.op("Neg", x))
    assert len(hooked(n, y)[0]) == 1


def test_in_a_function(hooked):
    n = Net()
    n.use_constant_nodes = True
    x = image(n)
    reference = n.model([y := n.op("Relu", instance(n, x))])
    opsets = [*reference.opset_import, helper.make_opsetid("local", 1)]
    function = helper.make_function("local", "Block", [x], [y], n.nodes, opsets[:1])
    call = helper.make_node("Block", [x], [y], domain="local")
    graph = helper.make_graph([call], "calls", n.inputs, reference.graph.output)
    model = helper.make_model(graph, ir_version=8, opset_imports=opsets, functions=[function])
    assert len(hooked(n, model, reference=reference)[0]) == 1


def test_gelu_between_convolutions(hooked):
    if library.instruction_sets() == ["portable"]:
        pytest.skip("the runtime keeps its own GELU here")
    n = Net()
    (kernel,), _ = hooked(n, layer(n, gelu(n, layer(n, image(n)))))
    assert attribute(kernel, "kind") == b"fixed"


def test_one_session_takes_any_size():
    n = Net()
    x = n.input(2, C, 5, 6, declared=["batch", C, "rows", "columns"])
    model = n.model([layer(n, n.op("Relu", instance(n, layer(n, x))))])
    session = ort_transforms.InferenceSession(model.SerializeToString())
    for batch, *space in [(1, 9, 4), (3, 2, 31), (1, 9, 4)]:
        feeds = {x: np.float32(n.rng.normal(0, 1, (batch, C, *space)))}
        assert error(evaluate(model, feeds), session.run(None, feeds)) <= 1e-5


def test_files_hold_only_standard_operators(tmp_path):
    _, _, model = spelled("torch group")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "written.onnx")
    ort_transforms.InferenceSession(model.SerializeToString(), options)
    for result in (ort_transforms.optimize(model).model, onnx.load(tmp_path / "written.onnx")):
        assert library.DOMAIN not in {node.domain for node in result.graph.node}
