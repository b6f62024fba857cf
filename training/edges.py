"""Fit the edge network on BSDS500 `train`: python -m fitting.edges DATA [--deep].

Run it from benchmarks/; it needs PyTorch, and takes up to an hour on one core. The network for
--deep starts from the plain one's weights.
"""

import sys
from pathlib import Path

import bsds
import numpy as np
import torch
import torch.nn.functional as F
from acsfcm.graph.network import load_weights
from fitting.drawings import draw
from torch import nn

from acsfcm.features.backbone import DEFAULT_MODEL, patch_features

WEIGHTS = Path(__file__).parents[2] / "src/acsfcm/regions/weights"
STEPS, DEEP_STEPS, BATCH, CROP = 14000, 6000, 8, 192
WIDTHS = (16, 32, 32, 32, 32)  # channels at 1/2 to 1/32 of the picture's size
LOOKS = 8  # features that are alike within one of a person's regions
DRAWING_SHARE = 0.08
PATCH_FEATURES = 3 * 384
HINTED_LEVELS = (2, 3)  # where a vision model's features come in


class Layer(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) / (9 * inputs) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def filters(self):
        return self.weight.view(len(self.weight), 3, 3, -1).permute(0, 3, 1, 2)

    def forward(self, planes):
        return self.norm(F.conv2d(planes, self.filters(), padding=1))

    def start_from(self, filters, bias):
        """Undo `folded`; the first batch supplies the statistics that folding lost."""
        filters = torch.tensor(filters).permute(0, 2, 3, 1).flatten(1)
        gain = filters.norm(dim=1)
        self.weight.data = filters / gain[:, None]

        def calibrate(norm, inputs):
            spread, mean = torch.std_mean(inputs[0].detach(), (0, 2, 3))
            norm.weight.data, norm.bias.data = gain * spread, torch.tensor(bias) + gain * mean
            hook.remove()

        hook = self.norm.register_forward_pre_hook(calibrate)

    def folded(self):
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        return self.filters() * gain[:, None, None, None], self.norm.bias - gain * self.norm.running_mean


class EdgeNetwork(nn.Module):
    """The twin of `acsfcm.graph.network`, which runs these weights without PyTorch."""

    def __init__(self, deep):
        super().__init__()
        self.hints = nn.Parameter(0.005 * torch.randn(WIDTHS[2], PATCH_FEATURES)) if deep else None
        sizes = {"edges": (WIDTHS[0], 4), "looks": (WIDTHS[1], LOOKS)}
        for level, (before, width) in enumerate(zip((12, *WIDTHS), WIDTHS, strict=False)):
            sizes |= {f"down{level}": (before, width), f"keep{level}": (width, width)}
            if level:
                sizes[f"up{level}"] = (width, before)
        self.layers = nn.ModuleDict({name: Layer(*size) for name, size in sizes.items()})
        self.layers["edges"].norm.bias.data.fill_(-3)
        if deep:
            plain = load_weights("edges")
            for name, layer in self.layers.items():
                layer.start_from(plain[f"{name}.filters"], plain[f"{name}.bias"])
        self.sameness = nn.Parameter(torch.tensor([2.0, 0.25, 1.0]))

    def hinted(self, patches, places):
        """A whole picture's patch features, projected, at the places that each crop shows."""
        grids = [
            (grid.float() @ (10 * F.dropout(self.hints, 0.3)).T).permute(2, 0, 1)[None] for grid in patches
        ]
        hints = [
            F.grid_sample(*pair, "bilinear", "reflection", False) for pair in zip(grids, places, strict=True)
        ]
        return torch.cat(hints)

    def forward(self, lab, hints):
        planes = F.pixel_unshuffle(lab, 2).contiguous(memory_format=torch.channels_last)
        kept = []
        for level in range(len(WIDTHS)):
            planes = self.layers[f"down{level}"](F.max_pool2d(planes, 2) if level else planes).relu()
            if hints is not None and level in HINTED_LEVELS:
                planes = planes + F.adaptive_avg_pool2d(hints, planes.shape[2:])
            kept.append(self.layers[f"keep{level}"](planes))
            planes = kept[-1].relu()
        for level in range(len(WIDTHS) - 1, 0, -1):
            if level == 1:
                looks = self.layers["looks"](planes)
            planes = (
                kept[level - 1] + F.interpolate(self.layers[f"up{level}"](planes), scale_factor=2)
            ).relu()
        return F.pixel_shuffle(self.layers["edges"](planes), 2)[:, 0], looks

    def save(self, path):
        arrays = {} if self.hints is None else {"hints": (10 * self.hints).detach().half().numpy()}
        for name, layer in self.layers.items():
            arrays[f"{name}.filters"], arrays[f"{name}.bias"] = (
                part.detach().half().contiguous().numpy() for part in layer.folded()
            )
        np.savez(path, **arrays)


def to_lab(rgb):
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = torch.tensor([[0.4340, 0.3762, 0.1898], [0.2127, 0.7152, 0.0721], [0.0178, 0.1095, 0.8727]])
    xyz = torch.einsum("ij,jhw->ihw", to_xyz, linear)
    x, y, z = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def warped_crop(photo, truths, rng):
    height, width = truths.shape[1:]
    zoom, stretch = np.exp(rng.uniform(-0.35, 0.5)), np.exp(rng.normal(0, 0.1))
    angle = rng.normal(0, 0.15) if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    reach = turn * (rng.choice([-1, 1]) * stretch, 1 / stretch) * zoom * CROP / np.array([[width], [height]])
    centre = rng.uniform(-1, 1, 2) * np.maximum(1.05 - zoom * CROP / np.array([width, height]), 0)
    grid = F.affine_grid(torch.tensor(np.c_[reach, centre][None]).float(), (1, 1, CROP, CROP), False)
    return F.avg_pool2d(grid.permute(0, 3, 1, 2), 8).permute(0, 2, 3, 1), *(
        F.grid_sample(planes[None].float(), grid, mode, "reflection", False)[0]
        for planes, mode in ((photo, "bilinear"), (truths, "nearest"))
    )


def recoloured(rgb, rng):
    grey = rgb.mean(0, keepdim=True)
    saturation = 0 if rng.random() < 0.1 else np.exp(rng.normal(0, 0.25))
    if rng.random() < 0.2:
        rgb = rgb[rng.permutation(3).tolist()]
    rgb = (grey + saturation * (rgb - grey)) * torch.tensor(np.exp(rng.normal(0, 0.06, (3, 1, 1)))).float()
    rgb = rgb.clamp(0, 1) ** float(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.12:
        rgb = rgb + rng.uniform(0, 0.1) * torch.randn(3 if saturation else 1, CROP, CROP)
    return (rgb * (rng.uniform(0.2, 1) if rng.random() < 0.1 else 1)).clamp(0, 1)


def example(photo, truths, patches, rng, pairs=1024):
    """An altered crop, and the share of people who drew a boundary at each pixel or joined two places."""
    shown, rgb, truths = warped_crop(photo, truths, rng)
    lab = to_lab(recoloured(rgb / 255, rng))
    lab = (
        lab
        - lab.mean((1, 2), keepdim=True)
        + 6 * torch.randn(3, 1, 1) * torch.tensor([[[1]], [[0.5]], [[0.5]]])
    )
    lab = lab / ((3 * lab.square().mean()).sqrt() + 3) * 2 * float(np.exp(rng.normal(-0.1, 0.15)))
    across, down = truths[:, :, 1:] != truths[:, :, :-1], truths[:, 1:] != truths[:, :-1]
    edges = (
        F.pad(across, (0, 1)) | F.pad(across, (1, 0)) | F.pad(down, (0, 0, 0, 1)) | F.pad(down, (0, 0, 1, 0))
    )
    edges = F.avg_pool2d(edges.float().mean(0)[None], 3, 1, 1, count_include_pad=False)[0]
    side = CROP // 4
    first = rng.integers(side, size=(2, pairs))
    second = np.abs(first + rng.normal(0, 1, (2, pairs)) * rng.choice([4, 12], pairs)).astype(int) % side
    places = torch.tensor(np.stack([first[0] * side + first[1], second[0] * side + second[1]]))
    coarse = truths[:, 2::4, 2::4].flatten(1)
    same = (coarse[:, places[0]] == coarse[:, places[1]]).float().mean(0)
    return patches[rng.integers(len(patches))], shown, lab, edges, places, same


def loss_of(network, patches, shown, *batch):
    lab, edges, places, same = map(torch.stack, batch)
    logits, looks = network(lab, None if network.hints is None else network.hinted(patches, shown))
    edge_loss = F.binary_cross_entropy_with_logits(logits, edges, pos_weight=torch.tensor(3.0))
    first, second = (looks.flatten(2).gather(2, places[:, end, None].expand(-1, LOOKS, -1)) for end in (0, 1))
    side = looks.shape[-1]
    apart = torch.hypot(*(part.diff(dim=1)[:, 0].float() for part in (places // side, places % side)))
    offset, gain, fade = network.sameness
    sameness = offset - gain * 4 * ((first - second).square().sum(1) + 0.01).sqrt() - fade * (apart / 16)
    return edge_loss + 0.3 * F.binary_cross_entropy_with_logits(sameness, same)


def patch_grids(photo, views):
    """The vision model's features of the photo, as seen plain, mirrored and upside down."""
    for axes in ((), (1,), (0, 1))[:views]:
        grid = np.concatenate(patch_features(np.flip(photo, axes).copy(), DEFAULT_MODEL, None), axis=2)
        yield torch.tensor(np.flip(grid, axes).copy()).half()


def as_tensors(photo, truths, views):
    return (
        torch.tensor(photo).permute(2, 0, 1),
        torch.tensor(truths.astype(np.int16)),
        list(patch_grids(photo, views)) or [None],
    )


def main(data, deep):
    torch.manual_seed(0)
    rng, steps = np.random.default_rng(0), DEEP_STEPS if deep else STEPS
    photos = [as_tensors(*bsds.load(path), views=3 * deep) for path in bsds.fitting_and_tuning(data)[0]]
    drawings = [as_tensors(*draw(rng), views=deep) for _ in range(200)]
    network = EdgeNetwork(deep)
    matrices = [parameter for parameter in network.parameters() if parameter.ndim == 2]
    others = [parameter for parameter in network.parameters() if parameter.ndim == 1]
    optimisers = [
        torch.optim.Muon(matrices, lr=4e-3, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, lr=4e-3, weight_decay=0),
    ]
    losses = []
    for step in range(steps):
        pools = [drawings if rng.random() < DRAWING_SHARE else photos for _ in range(BATCH)]
        batch = zip(*(example(*pool[rng.integers(len(pool))], rng) for pool in pools), strict=True)
        loss = loss_of(network, *batch)
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 4e-3 * min((step + 1) / 100, 1.01 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
        losses.append(loss.item())
        if (step + 1) % 100 == 0:
            print(f"step {step + 1}: loss {np.mean(losses[-100:]):.4f}", flush=True)
    network.save(WEIGHTS / f"{'deep-' * deep}edges.npz")


if __name__ == "__main__":
    main(sys.argv[1], deep="--deep" in sys.argv)
