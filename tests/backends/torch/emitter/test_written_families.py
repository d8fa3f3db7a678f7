"""torch models from each family of ops are written, and hold at another batch size."""

import pytest
import torch
import torchvision.ops as vision
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import tensorcompat as tc
from support.torch_sources import Net
from support.written_code import written

pytestmark = pytest.mark.filterwarnings("error:the port")


def sampling(self, x):
    image = x.view(-1, 1, 3, 4)
    grid = F.affine_grid(x[:, :2, :3], image.shape, align_corners=False)
    return F.grid_sample(image, grid, "bicubic", align_corners=False)


def linear_algebra(self, x):
    a = x @ x.mT + torch.eye(3)
    triangle = torch.linalg.cholesky(a)
    solved = torch.linalg.solve_triangular(triangle, x, upper=False) + torch.linalg.solve(a, x)
    return solved, a.inverse(), a.det(), a.slogdet().logabsdet


def losses(self, x):
    logs, ones = x.transpose(0, 1).log_softmax(2), torch.ones_like(x[:, 0, 0]).long()
    return (
        F.ctc_loss(logs, ones[:, None], ones * 3, ones),
        F.nll_loss(logs[0], ones) + F.kl_div(logs, logs.flip(0).exp(), reduction="batchmean"),
        F.binary_cross_entropy(x.sigmoid(), x.cos() ** 2) + F.smooth_l1_loss(x, x.sin()),
    )


def scatters(self, x):
    best, places = x.max(2, keepdim=True)
    pooled = F.max_pool2d(x[:, None], (1, 2), return_indices=True)
    return (
        x.scatter(2, places, best * 2) + x.scatter_reduce(2, places, best, "prod"),
        x.masked_scatter(x > 0, x.cumprod(2)) + x.logcumsumexp(1) + x.cummax(2).values,
        F.max_unpool2d(*pooled, (1, 2)),
    )


def special_functions(self, x):
    y = x.erfc() + x.asinh() + x.tanh().mul(0.9).erfinv() + (x * x + 1).lgamma() + x.sinc()
    return y + torch.special.log_ndtr(x) + F.mish(x) + F.normalize(x, dim=2)


def fourier(self, x):
    spectrum = torch.fft.rfft(x)
    return torch.fft.irfft(spectrum * 2), torch.view_as_real(torch.fft.fft(x, dim=1))


def draws(self, x):
    picks = torch.multinomial(x[:, 0].exp(), 2)
    return x[..., torch.randperm(4)] + torch.randint(5, x.shape) + torch.randn_like(x), picks


def detection(self, x):
    image, corners = x.view(-1, 1, 3, 4), x[0, :, :2].detach()
    boxes = torch.cat([corners, corners + 2.5], 1)
    regions = vision.roi_align(image, F.pad(boxes, (1, 0)), 2)
    moved = vision.deform_conv2d(image, torch.cat([image, -image], 1), x[:1, :1, :1, None])
    return regions, moved, x[0][vision.nms(boxes, x[0, :, 3], 0.3)].sum(0)


@pytest.mark.parametrize(
    "forward",
    [sampling, linear_algebra, losses, scatters, special_functions, fourier, draws, detection],
)
def test_a_model_is_written_in_torch_alone(forward, tmp_path):
    torch.manual_seed(0)
    source = Net(forward).eval()
    code, net = written(tc.capture(source, (torch.randn(2, 3, 4),)), tmp_path)
    assert "import torchvision" not in code and "import tensorcompat" not in code
    x, results = torch.randn(5, 3, 4), []
    for model in (source, net):
        torch.manual_seed(1)
        results.append(model(x))
    assert_close(*results, atol=1e-4, rtol=1e-4)


def test_layers_keep_their_classes_and_names(tmp_path):
    def forward(self, x, ids):
        return self.volume(x), self.bag(ids)

    torch.manual_seed(0)
    volume = nn.Sequential(
        *(nn.Conv3d(1, 2, 2, padding=1), nn.BatchNorm3d(2), nn.PReLU(2)),
        *(nn.ConvTranspose3d(2, 1, 2, (1, 1, 2)), nn.AvgPool3d(2), nn.RMSNorm(3, eps=1e-5)),
    )
    source = Net(forward, volume=volume, bag=nn.EmbeddingBag(5, 2, mode="sum"))
    inputs = torch.randn(2, 1, 2, 2, 2), torch.tensor([[0, 1, 4], [3, 3, 2]])
    _, net = written(tc.capture(source, inputs), tmp_path)
    for name, layer in source.named_modules():
        if list(layer.parameters(recurse=False)):
            assert repr(net.get_submodule(name)) == repr(layer)
    assert net.state_dict().keys() == source.state_dict().keys()
