"""Fit the counting network from nothing, and export it: python training/objects.py DATA WORK.

It learns from `nuclei/*-more`, the 1st, 3rd, 5th... pictures of `tissue`, and drawn scenes.
"""

from itertools import zip_longest
from pathlib import Path

import click
import cv2
import numpy as np
import onnx
import torch
import torch.nn.functional as F
from objects_drawings import SIDE
from objects_examples import Examples
from torch import nn

from acsfcm.networks.objects import STRIDE, WEIGHTS, Prediction

CHANNELS = 16, 32, 48, 64
CROP, BATCH, POOL = 128, 8, 1500
STEPS_AN_EXAMPLE = 1.5  # drawing one takes a third as long as a step


def convolution(inputs, outputs, stride=1, size=3):
    """Without batch normalisation: a few scenes of very different kinds have no common statistics."""
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class Network(nn.Module):
    """A U-Net whose finest level has half the input's resolution, which makes it four times as fast."""

    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                convolution(inputs, outputs, 2, 3 if level else 4),
                *(convolution(outputs, outputs) for _ in range(2 if level == 3 else 1)),
            )
            for level, (inputs, outputs) in enumerate(zip((5, *CHANNELS), CHANNELS, strict=False))
        )
        coarser, finer = CHANNELS[:0:-1], CHANNELS[-2::-1]
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(coarser, finer, strict=True))
        self.up = nn.ModuleList(convolution(count, count) for count in finer)
        self.refine = nn.ModuleList(nn.Conv2d(count, count, 3, padding=1) for count in finer[:2])
        self.outline = nn.Conv2d(CHANNELS[0], 12, 3, padding=1)
        self.scale = nn.Sequential(convolution(CHANNELS[2], 32, size=1), nn.Conv2d(32, 2, 1))

    def logits(self, inputs):
        levels = []
        for layer in self.down:
            levels.append(inputs := layer(inputs))
        rising = [levels.pop()]
        for narrow, layer, refine in zip_longest(self.narrow, self.up, self.refine):
            merged = layer(F.interpolate(narrow(rising[-1]), scale_factor=2.0) + levels.pop())
            rising.append(F.relu(merged + refine(merged)) if refine else merged)
        return self.outline(rising[-1]), self.scale(rising[1])

    def forward(self, inputs):
        outline, scale = self.logits(inputs)
        outline = F.pixel_shuffle(outline, 2)
        return outline[:, 0], outline[:, 1].sigmoid(), outline[:, 2], scale[:, 0].sigmoid(), scale[:, 1]


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised steps (Jordan et al., 2024). PyTorch's own takes no convolutions."""

    def __init__(self, weights):
        super().__init__(weights, {"lr": 0})
        self.momenta = {weight: torch.zeros_like(weight) for weight in weights}

    @torch.no_grad()
    def step(self):
        rate = self.param_groups[0]["lr"]
        for weight, momentum in self.momenta.items():
            step = weight.grad.lerp(momentum.lerp_(weight.grad, 0.08), 0.92).flatten(1)
            step /= step.norm() + 1e-12
            for _ in range(5):
                gram = step @ step.T
                step = torch.addmm(
                    step, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), step, beta=3.4445
                )
            weight.mul_(1 - 0.03 * rate).sub_(
                step.view(weight.shape), alpha=0.2 * rate * step.shape[1] ** 0.5
            )


def loss_of(network, batch):
    inputs = batch[:, :5].to(torch.bfloat16, memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        outline, scale = network.logits(inputs)
    outline, scale, truth = (
        F.pixel_shuffle(outline.float().contiguous(), 2),
        scale.float(),
        batch[:, 5:].float(),
    )
    inside, depth, is_long, present, octaves, weight = truth.unbind(1)
    # Where objects meet, a few pixels decide the count.
    weights = weight * (1 + 1.5 * inside * (depth < 0.35))
    loss = F.binary_cross_entropy_with_logits(outline[:, 0], inside, weight)
    loss += 2 * F.binary_cross_entropy_with_logits(outline[:, 1], depth, weights)
    loss += 0.7 * F.binary_cross_entropy_with_logits(outline[:, 2], is_long, weight * inside * (1 + is_long))
    share, total = F.avg_pool2d(present, 8), F.avg_pool2d(present * octaves, 8)
    is_present = (share > 0).float()
    loss += 0.2 * F.binary_cross_entropy_with_logits(scale[:, 0], is_present)
    errors = F.smooth_l1_loss(scale[:, 1], total / share.clamp(min=1e-3), reduction="none", beta=0.2)
    return loss + 0.3 * (errors * is_present).mean()


def batch_of(rng, pool):
    crops = []
    for index in rng.integers(len(pool), size=BATCH):
        top, left = rng.integers(SIDE - CROP + 1, size=2)
        crop = pool[index][:, top : top + CROP, left : left + CROP]
        crop = crop.flip([axis for axis in (1, 2) if rng.random() < 0.5])
        crops.append(crop.mT if rng.random() < 0.5 else crop)
    return torch.stack(crops)


def export(network, path):
    pictures, rows, columns = (torch.export.Dim(name, min=1) for name in ("pictures", "rows", "columns"))
    model = torch.onnx.export(
        network.eval(),
        (torch.zeros(2, 5, 96, 128),),
        input_names=["inputs"],
        output_names=Prediction._fields,
        dynamic_shapes=({0: pictures, 2: STRIDE * rows, 3: STRIDE * columns},),
        opset_version=18,
        verbose=False,
    ).model_proto
    # The exporter's notes name the files of the machine that it ran on.
    graph = model.graph
    del graph.value_info[:]
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    model.ir_version = 9
    onnx.save(model, path)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--steps", default=40_000, show_default=True)
@click.option("--tissue/--no-tissue", default=True, help="`tissue` is not free for commercial use.")
@click.option("--start", type=click.Path(exists=True), help="Go on from an earlier WORK/objects.pt.")
@click.option("--rate", default=1.5e-3, show_default=True, help="The highest learning rate.")
@click.option("--output", default=WEIGHTS, type=click.Path(path_type=Path))
def main(data, work, steps, tissue, start, rate, output):
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    work.mkdir(parents=True, exist_ok=True)
    rng, examples, network = np.random.default_rng(steps), Examples(data, tissue), Network()
    if start:
        network.load_state_dict(torch.load(start))
    network.to(memory_format=torch.channels_last)
    hidden = [weight for weight in network.parameters() if weight.ndim == 4 and len(weight) >= CHANNELS[0]]
    others = [weight for weight in network.parameters() if weight.ndim < 4 or len(weight) < CHANNELS[0]]
    optimisers = Muon(hidden), torch.optim.AdamW(others, weight_decay=0, fused=True)
    pool, losses = [torch.from_numpy(examples.draw(rng)) for _ in range(POOL // 10)], []
    for step in range(1, steps + 1):
        if rng.random() < 1 / STEPS_AN_EXAMPLE:
            pool = [*pool[1 - POOL :], torch.from_numpy(examples.draw(rng))]
        loss = loss_of(network, batch_of(rng, pool))
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / 100, 1, 1.1 * (1 - step / steps) + 0.005)
            optimiser.step()
        losses.append(loss.item())
        if step % 500 == 0 or step == steps:
            print(f"step {step}: loss {np.mean(losses[-500:]):.4f}", flush=True)
            torch.save(network.state_dict(), work / "objects.pt")
    export(network.to(memory_format=torch.contiguous_format), output)


if __name__ == "__main__":
    main()
