"""Fit the boundary network: python training/boundaries.py WORK [--deep] [--steps N] [--resume].

WORK is the folder that `pictures.py` wrote. With --resume, training goes on from the shipped network.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pictures
import PIL.Image
import torch
import torch.nn.functional as F
from network import EMBEDDING, DeepNetwork, Layer, PlainNetwork, export, exported_weights

from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.networks.backbone import patch_features
from acsfcm.networks.boundaries import network_path, network_shape

BATCH, CROP, PAIRS, RATE = 8, 192, 1024, 3e-3
# How often each set of pictures is drawn from. The deep network does not learn from its own labels.
PLAIN_SHARES = {"people": 0.37, "taught": 0.43, "documents": 0.15, "drawings": 0.05}
DEEP_SHARES = {"people": 0.92, "drawings": 0.08}


class View(NamedTuple):
    """A picture, with the pretrained model's features of it as seen plain or mirrored."""

    picture: pictures.Picture
    is_mirrored: bool
    features: tuple[torch.Tensor, ...]


class Example(NamedTuple):
    lab: torch.Tensor
    edges: torch.Tensor
    """The share of people who drew a boundary at each pixel."""
    places: torch.Tensor
    """(2, PAIRS) cells of the embedding."""
    same: torch.Tensor
    """The share of people who put each pair in one region."""


def to_lab(rgb):
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = torch.tensor([[0.4340, 0.3762, 0.1898], [0.2127, 0.7152, 0.0721], [0.0178, 0.1095, 0.8727]])
    xyz = torch.einsum("ij,jhw->ihw", to_xyz, linear)
    x, y, z = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def recoloured(rgb, rng):
    grey = rgb.mean(0, keepdim=True)
    saturation = 0 if rng.random() < 0.1 else np.exp(rng.normal(0, 0.25))
    if rng.random() < 0.2:
        rgb = rgb[rng.permutation(3).tolist()]
    rgb = (grey + saturation * (rgb - grey)) * torch.tensor(np.exp(rng.normal(0, 0.06, (3, 1, 1)))).float()
    rgb = rgb.clamp(0, 1) ** float(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.12:
        rgb = rgb + rng.uniform(0, 0.1) * torch.randn(3 if saturation else 1, *rgb.shape[1:])
    return (rgb * (rng.uniform(0.2, 1) if rng.random() < 0.1 else 1)).clamp(0, 1)


def views_of(picture, network, count, rng):
    """Every second view is mirrored, and those after the second are recoloured."""
    for index in range(count):
        rgb = np.ascontiguousarray(picture.rgb[:, ::-1] if index % 2 else picture.rgb)
        if index >= 2:
            rgb = (
                (255 * recoloured(torch.tensor(rgb).permute(2, 0, 1) / 255, rng))
                .permute(1, 2, 0)
                .byte()
                .numpy()
            )
        if isinstance(network, DeepNetwork):
            grid = np.concatenate(patch_features(rgb, DEFAULT_MODEL, None), axis=2)
            features = [torch.tensor(grid).permute(2, 0, 1)[None]]
        else:
            resized = PIL.Image.fromarray(rgb).resize(network_shape(rgb.shape[:2])[::-1])
            features = network.trunk(torch.tensor(np.asarray(resized))[None])
        yield View(picture, bool(index % 2), tuple(planes.bfloat16() for planes in features))


def crop_grid(height, width, is_upright, rng):
    """Where each pixel of a zoomed, stretched and turned crop lies in the picture."""
    zoom, stretch = np.exp(rng.uniform(-0.3, 0.35)), np.exp(rng.normal(0, 0.1))
    angle = rng.normal(0, 0.12) if rng.random() < 0.88 else rng.uniform(0, 2 * np.pi)
    angle = 0 if is_upright else angle
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    reach = turn * (stretch, 1 / stretch) * zoom * CROP / np.array([[width], [height]])
    centre = rng.uniform(-1, 1, 2) * np.maximum(1.05 - zoom * CROP / np.array([width, height]), 0)
    return F.affine_grid(torch.tensor(np.c_[reach, centre][None]).float(), (1, 1, CROP, CROP), False)


def sampled(planes, grid, mode="bilinear"):
    return F.grid_sample(planes.float(), grid, mode, "reflection", False)


def example(view, grid, rng):
    grid = grid * torch.tensor([-1, 1]) if view.is_mirrored else grid
    rgb = sampled(torch.from_numpy(view.picture.rgb).permute(2, 0, 1)[None], grid)[0]
    truths = sampled(torch.from_numpy(view.picture.truths[None, :6]), grid, "nearest")[0].numpy()
    lab = to_lab(recoloured(rgb / 255, rng))
    lab = lab - lab.mean((1, 2), keepdim=True) + torch.randn(3, 1, 1) * torch.tensor([[[6]], [[3]], [[3]]])
    lab = lab / ((3 * lab.square().mean()).sqrt() + 3) * 2 * float(np.exp(rng.normal(-0.1, 0.15)))
    across, down = truths[:, :, 1:] != truths[:, :, :-1], truths[:, 1:] != truths[:, :-1]
    edges = np.zeros(truths.shape, bool)
    edges[:, :, 1:] |= across
    edges[:, :, :-1] |= across
    edges[:, 1:] |= down
    edges[:, :-1] |= down
    shares = torch.from_numpy(edges.mean(axis=0, dtype=np.float32))
    side = CROP // 4
    first = rng.integers(side, size=(2, PAIRS))
    second = np.abs(first + rng.normal(0, 1, (2, PAIRS)) * rng.choice([4, 12], PAIRS)).astype(int) % side
    places = np.stack([first[0] * side + first[1], second[0] * side + second[1]])
    coarse = truths[:, 2::4, 2::4].reshape(len(truths), -1)
    same = (coarse[:, places[0]] == coarse[:, places[1]]).mean(axis=0, dtype=np.float32)
    return Example(lab, shares, torch.from_numpy(places), torch.from_numpy(same))


def context_loss(context, view):
    """How far the default network's context is from DINOv2's features, each less its mean."""
    if context is None or view.picture.context is None:
        return torch.zeros(())
    wanted = torch.from_numpy(view.picture.context).permute(2, 0, 1)[None]
    wanted = F.interpolate(wanted.flip(3) if view.is_mirrored else wanted, context.shape[2:], mode="bilinear")
    context = context.float()
    return F.mse_loss(context - context.mean((2, 3), keepdim=True), wanted)


def losses_of(network, sameness, views, rng):
    """Of the boundaries, of the embedding and of the context."""
    examples, hints, context_losses = [], [], []
    for view in views:
        is_upright = view.picture.context is None and rng.random() < 0.9  # drawn pictures
        grid = crop_grid(*view.picture.rgb.shape[:2], is_upright, rng)
        examples.append(example(view, grid, rng))
        whole, context = network.hints(*(planes.float() for planes in view.features))
        hints.append(sampled(whole, (grid[:, 3::8, 3::8] + grid[:, 4::8, 4::8]) / 2))
        context_losses.append(context_loss(context, view))
    lab, edges, places, same = map(torch.stack, zip(*examples, strict=True))
    with torch.autocast("cpu", torch.bfloat16):
        lab, hints = (part.contiguous(memory_format=torch.channels_last) for part in (lab, torch.cat(hints)))
        logits, embedding = network.unet(lab, hints.bfloat16())
    edges = F.conv2d(
        F.pad(edges, (1, 1, 1, 1), "replicate"), torch.full((BATCH, 1, 3, 3), 1 / 9), groups=BATCH
    )
    edge_loss = F.binary_cross_entropy_with_logits(logits.float(), edges, pos_weight=torch.tensor(3.0))
    cells, side = embedding.float().flatten(2), embedding.shape[-1]
    first, second = (cells.gather(2, places[:, end, None].expand(-1, EMBEDDING, -1)) for end in (0, 1))
    apart = torch.hypot(*(part.diff(dim=1)[:, 0].float() for part in (places // side, places % side)))
    offset, gain, fade = sameness
    odds = offset - gain * 4 * ((first - second).square().sum(1) + 0.01).sqrt() - fade * (apart / 16)
    return torch.stack(
        [edge_loss, F.binary_cross_entropy_with_logits(odds, same), sum(context_losses) / BATCH]
    )


def muon_step(weight, momentum, rate):
    """Jordan et al., "Muon", 2024. PyTorch's own takes only matrices, and these are filters."""
    momentum.lerp_(weight.grad, 0.05)
    step = weight.grad.lerp(momentum, 0.95).flatten(1)
    step = step / (step.norm() + 1e-7)
    for _ in range(5):
        gram = step @ step.T
        step = 3.4445 * step + (-4.775 * gram + 2.0315 * gram @ gram) @ step
    weight.data.mul_(1 - 0.1 * rate).sub_(step.view(weight.shape), alpha=0.2 * rate * max(step.shape) ** 0.5)
    weight.grad = None


def train(network, pools, shares, schedule, rng):
    """`schedule` gives the share of the training that is done at each step."""
    layers = [layer for layer in network.modules() if isinstance(layer, Layer)]
    for layer in layers:
        layer.add_norm()
    sameness = torch.nn.Parameter(torch.tensor([3.0, 0.4, 0.5]))
    learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
    momenta = [(weight, torch.zeros_like(weight)) for weight in learned if weight.ndim == 4]
    adam = torch.optim.AdamW(
        [sameness, *(bias for bias in learned if bias.ndim == 1)], weight_decay=0, fused=True
    )
    history = []
    for step, done in enumerate(schedule):
        chosen = [pools[name] for name in rng.choice(list(shares), BATCH, p=list(shares.values()))]
        losses = losses_of(network, sameness, [pool[rng.integers(len(pool))] for pool in chosen], rng)
        (losses @ torch.tensor([1, 0.3, 0.15])).backward()
        adam.param_groups[0]["lr"] = rate = RATE * min((step + 1) / 50, 1.01 - done)
        adam.step()
        adam.zero_grad()
        for weight, momentum in momenta:
            if weight.grad is not None:
                muon_step(weight, momentum, rate)
        history.append(losses.detach().numpy())
        if (step + 1) % 100 == 0:
            print(f"step {step + 1}: losses {np.mean(history[-100:], axis=0).round(4)}", flush=True)
    for layer in layers:
        layer.fold_norm()


def main(work, deep, steps, resume):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network, shares = (DeepNetwork(), DEEP_SHARES) if deep else (PlainNetwork(), PLAIN_SHARES)
    if resume:
        network.load_state_dict(exported_weights(network_path(deep)))
    counts = {"people": 4, "taught": 2, "documents": 1, "drawings": 1}
    pools = {
        name: [
            view
            for picture in pictures.load(work, name)
            for view in views_of(picture, network, counts[name], rng)
        ]
        for name in shares
    }
    train(network, pools, shares, np.arange(steps) / steps, rng)
    export(network, network_path(deep))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work")
    parser.add_argument("--deep", action="store_true")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--resume", action="store_true")
    main(**vars(parser.parse_args()))
