"""The boundary network. This is its one definition: the package runs the ONNX graphs that `export` writes.

A U-Net (Ronneberger et al., 2015) finds boundaries, with hints from a pretrained model on what is in the
picture: DINOv2 for `--deep`, and by default the first layers of MobileNetV3 (Howard et al., 2019).
"""

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import numpy_helper
from torch import nn

WIDTHS = (16, 32, 32, 32, 32)  # channels at 1/2 to 1/32 of the picture's size
HINTED_LEVELS = (2, 3)
HINTS = 32
EMBEDDING = 8  # features that are alike within one of a person's regions
CONTEXT = 32  # principal components of DINOv2's features that the default network learns to guess
PATCH_FEATURES = 3 * 384
MOBILENET, REVISION = "timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"


class Layer(nn.Conv2d):
    """A convolution. Batch normalisation is added for training, and folded away afterwards."""

    def __init__(self, inputs, outputs, side=3):
        super().__init__(inputs, outputs, side, padding=side // 2)
        self.norm = nn.Identity()

    def forward(self, planes):
        return self.norm(super().forward(planes))

    def add_norm(self):
        """The first batch sets the normalisation so that the layer computes what it did before."""
        gain, bias = self.weight.detach().flatten(1).norm(dim=1), self.bias.detach()
        self.weight.data /= gain[:, None, None, None]
        self.bias, self.norm = None, nn.BatchNorm2d(len(gain))

        def calibrate(norm, inputs):
            spread, mean = torch.std_mean(inputs[0].detach().float(), (0, 2, 3))
            norm.weight.data, norm.bias.data = gain * spread, bias + gain * mean
            hook.remove()

        hook = self.norm.register_forward_pre_hook(calibrate)

    def fold_norm(self):
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        self.weight = nn.Parameter(self.weight * gain[:, None, None, None])
        self.bias = nn.Parameter(self.norm.bias - gain * self.norm.running_mean)
        self.norm = nn.Identity()


class UNet(nn.ModuleDict):
    def __init__(self):
        sizes = {"edges": (WIDTHS[0], 4), "embedding": (WIDTHS[1], EMBEDDING)}
        for level, (before, width) in enumerate(zip((12, *WIDTHS), WIDTHS, strict=False)):
            sizes |= {f"down{level}": (before, width), f"keep{level}": (width, width)}
            if level:
                sizes[f"up{level}"] = (width, before)
        super().__init__({name: Layer(*size) for name, size in sizes.items()})
        self["edges"].bias.data.fill_(-3)

    def forward(self, lab, hints):
        """Boundary logits, and the embedding at a quarter of the size. `hints` are at an eighth."""
        planes, kept = F.pixel_unshuffle(lab, 2), []
        for level in range(len(WIDTHS)):
            planes = self[f"down{level}"](F.max_pool2d(planes, 2) if level else planes).relu()
            if level in HINTED_LEVELS:
                planes, hints = planes + hints, F.avg_pool2d(hints, 2)
            kept.append(self[f"keep{level}"](planes))
            planes = kept[-1].relu()
        for level in range(len(WIDTHS) - 1, 0, -1):
            if level == 1:
                embedding = self["embedding"](planes)
            planes = (kept[level - 1] + F.interpolate(self[f"up{level}"](planes), scale_factor=2)).relu()
        return F.pixel_shuffle(self["edges"](planes), 2)[:, 0], embedding


class InvertedResidual(nn.Module):
    def __init__(self, state, name, stride, activation):
        super().__init__()
        self.activation = activation
        if f"{name}.conv_pwl.weight" in state:
            self.expand = pretrained(state, f"{name}.conv_pw", f"{name}.bn1")
            self.spatial = pretrained(state, f"{name}.conv_dw", f"{name}.bn2", stride)
            self.project = pretrained(state, f"{name}.conv_pwl", f"{name}.bn3")
        else:
            self.expand = None
            self.spatial = pretrained(state, f"{name}.conv_dw", f"{name}.bn1", stride)
            self.project = pretrained(state, f"{name}.conv_pw", f"{name}.bn2")
        self.gate = None
        if f"{name}.se.conv_reduce.weight" in state:
            reduce, expand = (pretrained(state, f"{name}.se.conv_{part}") for part in ("reduce", "expand"))
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), reduce, nn.ReLU(), expand, nn.Hardsigmoid())
        self.is_residual = stride == 1 and (self.expand or self.spatial).in_channels == len(
            self.project.weight
        )

    def forward(self, inputs):
        planes = self.activation(self.expand(inputs)) if self.expand else inputs
        planes = self.activation(self.spatial(planes))
        planes = self.project(planes * self.gate(planes) if self.gate else planes)
        return planes + inputs if self.is_residual else planes


def pretrained(state, name, norm=None, stride=1):
    """One of timm's convolutions, with its batch normalisation folded in."""
    weight, bias = state[f"{name}.weight"], state.get(f"{name}.bias")
    if norm:
        gain = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + 1e-5).sqrt()
        weight = weight * gain[:, None, None, None]
        bias = state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
    outputs, inputs, side, _ = weight.shape
    groups = outputs if inputs == 1 else 1
    layer = nn.Conv2d(inputs * groups, outputs, side, stride, side // 2, groups=groups)
    layer.weight.data, layer.bias.data = weight.half().float(), bias.half().float()
    return layer.requires_grad_(False)


class MobileNet(nn.Module):
    """MobileNetV3-Large as far as its first block at 1/32 of the picture's size. It is never trained."""

    def __init__(self):
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        super().__init__()
        state = load_file(hf_hub_download(MOBILENET, "model.safetensors", revision=REVISION))
        self.stem, self.stages = pretrained(state, "conv_stem", "bn1", 2), nn.ModuleList()
        for stage, (blocks, stride) in enumerate([(1, 1), (2, 2), (3, 2), (4, 2), (2, 1), (1, 2)]):
            activation = F.relu if stage < 3 else F.hardswish
            strides = [stride] + [1] * (blocks - 1)
            self.stages.append(
                nn.Sequential(
                    *(
                        InvertedResidual(state, f"blocks.{stage}.{block}", step, activation)
                        for block, step in enumerate(strides)
                    )
                )
            )

    def forward(self, rgb):
        """Features at 1/8, 1/16 and 1/32 of the size of (1, height, width, 3) bytes."""
        mean, spread = torch.tensor([(123.675, 116.28, 103.53), (58.395, 57.12, 57.375)])[..., None, None]
        planes, levels = F.hardswish(self.stem((rgb.permute(0, 3, 1, 2).float() - mean) / spread)), []
        for stage in self.stages:
            planes = stage(planes)
            levels.append(planes)
        return levels[2], levels[4], levels[5]


def doubled(planes):
    return F.interpolate(planes, scale_factor=2, mode="bilinear")


class PlainNetwork(nn.Module):
    INPUTS, OUTPUTS = ("lab", "rgb"), ("probability", "embedding", "context")

    def __init__(self):
        super().__init__()
        self.trunk, self.unet = MobileNet(), UNet()
        self.coarse, self.middle, self.fine = (
            nn.Conv2d(160, 64, 1),
            nn.Conv2d(112, 64, 1),
            nn.Conv2d(40, 32, 1),
        )
        self.mix, self.context = nn.Conv2d(64, 64, 3, padding=1), nn.Conv2d(64, CONTEXT, 1)
        self.to_fine, self.to_hints = nn.Conv2d(64, 32, 1), nn.Conv2d(32, HINTS, 1)
        self.to_hints.weight.data *= 0.2

    def hints(self, fine, middle, coarse):
        """The U-Net's hints, and the context, from the trunk's features."""
        coarse, middle = (F.dropout2d(0.2 * planes, 0.1, self.training) for planes in (coarse, middle))
        planes = (self.middle(middle) + doubled(self.coarse(coarse))).relu()
        planes = planes + self.mix(planes).relu()
        hints = self.to_hints((self.fine(0.2 * fine) + doubled(self.to_fine(planes))).relu())
        return hints, self.context(planes)

    def forward(self, lab, rgb):
        hints, context = self.hints(*self.trunk(rgb))
        logits, embedding = self.unet(lab, hints)
        return logits.sigmoid(), embedding, context


class DeepNetwork(nn.Module):
    INPUTS, OUTPUTS = ("lab", "patches"), ("probability", "embedding")

    def __init__(self):
        super().__init__()
        self.unet, self.to_hints = UNet(), nn.Conv2d(PATCH_FEATURES, HINTS, 1, bias=False)

    def hints(self, patches):
        return self.to_hints(F.dropout2d(patches, 0.3, self.training)), None

    def forward(self, lab, patches):
        hints, _ = self.hints(patches.permute(0, 3, 1, 2))
        hints = F.interpolate(hints, (lab.shape[2] // 8, lab.shape[3] // 8), mode="bilinear")
        logits, embedding = self.unet(lab, hints)
        return logits.sigmoid(), embedding


def export(network, path):
    """Write the network as an ONNX graph, with its weights in half precision under their own names."""
    rows, columns = (32 * torch.export.Dim(name, min=1) for name in ("rows", "columns"))
    lab = torch.zeros(1, 3, 96, 128)
    if isinstance(network, DeepNetwork):
        other, sizes = (
            torch.zeros(1, 5, 7, PATCH_FEATURES),
            {axis: torch.export.Dim(f"n{axis}") for axis in (1, 2)},
        )
    else:
        other, sizes = torch.zeros(1, 96, 128, 3, dtype=torch.uint8), {1: rows, 2: columns}
    model = torch.onnx.export(
        network.eval(),
        (lab, other),
        input_names=network.INPUTS,
        output_names=network.OUTPUTS,
        dynamic_shapes=({2: rows, 3: columns}, sizes),
        opset_version=18,
        verbose=False,
    ).model_proto
    graph, weights = model.graph, network.state_dict()
    for tensor in graph.initializer:
        if (name := tensor.name) in weights:
            tensor.CopyFrom(
                numpy_helper.from_array(weights[name].half().contiguous().numpy(), f"{name}.half")
            )
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
    # The exporter's notes name the files of the machine that it ran on.
    del graph.value_info[:]
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    model.ir_version = 9
    onnx.save(model, path)


def exported_weights(path):
    """The `state_dict` of the network that `export` wrote."""
    return {
        tensor.name.removesuffix(".half"): torch.from_numpy(numpy_helper.to_array(tensor).astype(np.float32))
        for tensor in onnx.load(path).graph.initializer
        if tensor.name.endswith(".half")
    }
