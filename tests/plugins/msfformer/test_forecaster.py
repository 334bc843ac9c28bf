import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from barsmith_msfformer.attention import Layer
from barsmith_msfformer.fitting import FreDF, repeat_last
from barsmith_msfformer.forecaster import Forecaster, RevIN
from barsmith_msfformer.pyramid import Pyramid
from barsmith_msfformer.settings import ForecasterConfig
from benchmarks.forecast import Dataset, figures
from benchmarks.msfformer import DenseAttention


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def forecaster(history=120, series=3, **settings):
    return Forecaster(ForecasterConfig(**settings), history, series, context=2).eval()


def test_a_node_is_linked_to_its_neighbours_its_parent_and_evenly_spaced_children():
    pyramid = Pyramid(120, (5, 4, 6))
    assert pyramid.sizes == [120, 24, 6, 1]
    assert sorted(pyramid.links[30]) == [29, 30, 31, 126]
    assert sorted(pyramid.links[126]) == [6, 30, 54, 78, 102, 125, 126, 127, 144]
    assert pyramid.newest(1) == [119, 143, 149, 150]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 50), st.lists(st.integers(2, 6), max_size=3), st.integers(1, 3), st.integers(1, 5))
def test_any_pyramid_attends_as_a_dense_mask_would(history, children, layers, readout):
    model = forecaster(history, children=children, layers=layers, readout=readout, width=8)
    nodes = torch.randn(len(model.pyramid.links), 3, 8)
    torch.testing.assert_close(model.attention(nodes), DenseAttention(model)(nodes))


@pytest.mark.parametrize("finest", [24, 23])
def test_no_gradient_crosses_the_mask(finest):
    pyramid = Pyramid(finest, (4, 3))
    count = len(pyramid.links)
    layer = Layer(pyramid, range(count), count, width=8, heads=2)
    jacobian = torch.autograd.functional.jacobian(lambda x: layer(x)[:, 0, 0], torch.randn(count, 1, 8))
    reached = [row.nonzero().flatten().tolist() for row in jacobian.abs().sum((2, 3))]
    assert reached == [sorted(links) for links in pyramid.links]


@pytest.mark.parametrize("history", [120, 101])
def test_a_convolution_reads_the_children_that_attention_links_it_to(history):
    model = forecaster(history, width=4)
    finest = torch.randn(history, 1, 4, requires_grad=True)
    for parent in model.pyramid.levels[1]:
        (gradient,) = torch.autograd.grad(model.scales(finest)[parent].sum(), finest)
        read = set(gradient.abs().sum((1, 2)).nonzero().flatten().tolist())
        assert read - {0} == {node for node in model.pyramid.links[parent] if 0 < node < history}


@pytest.mark.parametrize("mix_features", [True, False])
def test_every_weight_gets_a_gradient_and_so_every_layer_of_the_pyramid(mix_features):
    model = forecaster(mix_features=mix_features)
    forecast, _ = model(torch.randn(4, 120, 3), torch.randn(4, 2))
    FreDF(24, 0.8)(forecast - torch.randn(4, 3, 24)).backward()
    assert len(model.scales.convolutions) == 3
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []


def test_the_forecast_follows_the_level_and_scale_of_its_window():
    model, past, context = forecaster(), torch.randn(4, 120, 3), torch.randn(4, 2)
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    (forecast, hidden), (moved, same) = model(past, context), model(7 * past + 30, context)
    torch.testing.assert_close(moved, 7 * forecast + 30, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(same, hidden, atol=1e-3, rtol=1e-3)


def test_revin_undoes_itself_even_on_a_constant_series():
    revin, series = RevIN(2, 10, stationary=True), torch.randn(3, 2, 10)
    series[:, 1] = 4
    revin.log_scale.data.normal_(), revin.shift.data.normal_()
    torch.testing.assert_close(revin.restore(*revin(series)), series)


@pytest.mark.parametrize("horizon", [1, 7, 24])
def test_fredf_is_the_papers_formula(horizon):
    forecast, target = torch.randn(2, 5, 3, horizon)
    spectral = (torch.fft.rfft(forecast) - torch.fft.rfft(target)).abs().mean()
    expected = 0.8 * spectral + 0.2 * torch.nn.functional.mse_loss(forecast, target)
    torch.testing.assert_close(FreDF(horizon, 0.8)(forecast - target), expected)


@pytest.mark.parametrize(("name", "windows", "mse"), [("ETTh1", 2785, 1.295), ("exchange_rate", 1422, 0.081)])
def test_the_harness_gives_the_published_errors_of_repeating_the_last_value(shared, name, windows, mse):
    data = Dataset.read(shared / "data" / "forecast", name, torch.device("cpu"))
    errors = data.splits(history=96)[2].errors(repeat_last)
    assert len(errors) == windows
    assert figures(errors)[0] == pytest.approx(mse, abs=1e-3)
