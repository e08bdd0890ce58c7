import pytest

torch = pytest.importorskip("torch", reason="needs the torch extra")
pytestmark = pytest.mark.torch

from torch.nn import functional  # noqa: E402

from geotobacco import nets  # noqa: E402
from geotobacco.nets.selective_scan import selective_scan  # noqa: E402
from geotobacco.nets.vmamba import SS2D  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def recurrence(x, delta, a, b, c, d):
    state, outputs = 0, []
    for x_t, delta_t, b_t, c_t in zip(*(each.unbind(-2) for each in (x, delta, b, c)), strict=True):
        state = (delta_t * a).exp() * state + delta_t * b_t * x_t
        outputs.append(c_t * state + d * x_t)
    return torch.stack(outputs, dim=-2)


def scan_inputs(length, step=1.0):
    x, (b, c) = torch.randn(2, length, 5), torch.randn(2, 2, length, 1)
    return x, step * torch.rand(2, length, 5), -torch.rand(5), b, c, torch.randn(5)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 150])
def test_the_scan_has_the_values_and_gradients_of_the_plain_recurrence(length):
    inputs = [each.double().requires_grad_() for each in scan_inputs(length)]
    found, expected = selective_scan(*inputs), recurrence(*inputs)
    torch.testing.assert_close(found, expected)
    weights = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, weights) for y in (found, expected))
    )


@pytest.mark.parametrize("step", [1e-4, 1e3])
def test_a_long_scan_of_half_precision_inputs_holds_slow_and_fast_decays(step):
    inputs = [each.half() for each in scan_inputs(4096, step)]
    with torch.autocast("cpu", torch.bfloat16):
        found = selective_scan(*inputs)
    expected = recurrence(*(each.double() for each in inputs))
    assert (found - expected).abs().max() < 1e-5 * expected.abs().max()


def test_ss2d_scans_rows_and_columns_both_ways_in_the_checkpoints_order():
    op, features = SS2D(32, 2), torch.randn(1, 3, 5, 32)
    for tensor in (op.A_logs, op.Ds, op.dt_projs_bias):
        tensor.data.normal_()
    grid = functional.silu(op.conv2d(op.in_proj(features).permute(0, 3, 1, 2)))[0]
    rows = [(row, column) for row in range(3) for column in range(5)]
    columns = [(row, column) for column in range(5) for row in range(3)]
    total = torch.zeros(3, 5, 64)
    for k, route in enumerate([rows, columns, rows[::-1], columns[::-1]]):
        x = torch.stack([grid[:, row, column] for row, column in route])
        low_rank, b, c = functional.linear(x, op.x_proj_weight[k]).split([2, 1, 1], dim=1)
        delta = functional.linear(low_rank, op.dt_projs_weight[k], op.dt_projs_bias[k])
        own = slice(64 * k, 64 * (k + 1))
        y = recurrence(x, functional.softplus(delta), -op.A_logs[own, 0].exp(), b, c, op.Ds[own])
        for place, value in zip(route, y, strict=True):
            total[place] += value
    torch.testing.assert_close(op(features)[0], op.out_proj(op.out_norm(total)))


def published_shapes(width, depths, ratio):
    """The layout of the authors' v2 classifiers, from their model definition."""

    def layer(name, *shape):
        return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    shapes = layer("patch_embed.0", width // 2, 3, 3, 3) | layer("patch_embed.2", width // 2)
    shapes |= layer("patch_embed.5", width, width // 2, 3, 3) | layer("patch_embed.7", width)
    for stage, depth in enumerate(depths):
        dim = width << stage
        inner, rank = dim * ratio, dim // 16
        block = layer("norm", dim) | layer("norm2", dim) | layer("op.out_norm", inner)
        block |= layer("mlp.fc1", 4 * dim, dim) | layer("mlp.fc2", dim, 4 * dim)
        block |= {
            "op.in_proj.weight": (inner, dim),
            "op.conv2d.weight": (inner, 1, 3, 3),
            "op.x_proj_weight": (4, rank + 2, inner),
            "op.dt_projs_weight": (4, inner, rank),
            "op.dt_projs_bias": (4, inner),
            "op.A_logs": (4 * inner, 1),
            "op.Ds": (4 * inner,),
            "op.out_proj.weight": (dim, inner),
        }
        for number in range(depth):
            shapes |= {f"layers.{stage}.blocks.{number}.{n}": shape for n, shape in block.items()}
        if stage < 3:
            shapes |= layer(f"layers.{stage}.downsample.1", 2 * dim, dim, 3, 3)
            shapes |= layer(f"layers.{stage}.downsample.3", 2 * dim)
    return shapes | layer("classifier.norm", dim) | layer("classifier.head", 1000, dim)


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("changemamba-vmamba-t", (96, (2, 2, 8, 2), 1)),
        ("upernet-vmamba-s", (96, (2, 2, 15, 2), 2)),
        ("changemamba-vmamba-b", (128, (2, 2, 15, 2), 2)),
    ],
)
def test_vmamba_takes_the_published_tensor_names_and_shapes(name, layout):
    shapes = published_shapes(*layout)
    with torch.device("meta"):
        net = nets.architecture(name).build(3, 3, False)
        nets.load_encoder(net, {name: torch.empty(shape) for name, shape in shapes.items()})
    own = {name: tensor.shape for name, tensor in net.encoder.state_dict().items()}
    assert own == {name: shape for name, shape in shapes.items() if "classifier" not in name}


@torch.no_grad()
def test_vmamba_runs_in_half_precision():
    net = nets.architecture("changemamba-vmamba-nano").build(3, 3, False).eval()
    pixels = torch.randn(1, 3, 32, 64)
    expected = net(pixels)
    with torch.autocast("cpu", torch.float16):
        mixed = net(pixels)
    for found in (mixed, net.half()(pixels.half())):
        assert (found - expected).abs().max() < 0.01 * expected.abs().max()
