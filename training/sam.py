"""Write SAM 2.1 tiny as ONNX graphs without weights: python training/sam.py.

As in `backbone.py`, the graphs name their weights as the published checkpoint does. The encoder takes any
picture whose sides are multiples of 32. All grids have their channels last.
"""

import numpy as np
from backbone import MEAN, SPREAD, Builder
from onnx import TensorProto, helper

from acsfcm.networks.pretrained import GRAPHS

# Each stage's width, heads, window and number of blocks.
STAGES = ((96, 1, 8, 1), (192, 2, 4, 2), (384, 4, 14, 7), (768, 8, 7, 2))
GLOBAL_BLOCKS = (5, 7, 9)
WIDTH, HEADS, MASKS = 256, 8, 4
FEATURES = {"fine": 32, "middle": 64, "coarse": WIDTH}


def floats(name, *shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def grids():
    return [floats(name, 1, f"{name} rows", f"{name} columns", width) for name, width in FEATURES.items()]


class SamBuilder(Builder):
    def channels_first(self, grid):
        return self.op("Transpose", grid, perm=[0, 3, 1, 2])

    def channels_last(self, grid):
        return self.op("Transpose", grid, perm=[0, 2, 3, 1])

    def sides(self, grid):
        return self.op("Shape", grid, start=1, end=3)

    def joined(self, *parts):
        return self.op("Concat", *parts, axis=0)

    def part(self, values, start, stop, axis):
        return self.op("Slice", values, [start], [stop], [axis])

    def gelu(self, values):
        return self.op("com.microsoft.Gelu", values)

    def pointwise(self, name, inputs, outputs):
        """The matrix and the bias of a 1×1 convolution."""
        filters, bias = self.pair(name, outputs, inputs, 1, 1)
        return self.op("Transpose", self.op("Reshape", filters, [outputs, inputs])), bias


class Encoder(SamBuilder):
    def pooled(self, grid):
        sides = self.op("Div", self.sides(grid), 2)
        rows, columns = (self.part(sides, axis, axis + 1, 0) for axis in (0, 1))
        pairs = self.op("Reshape", grid, self.joined(rows, [2], columns, [2, -1]))
        for axis in (1, 2):
            pairs = self.op("Max", *(self.op("Gather", pairs, half, axis=axis) for half in (0, 1)))
        return self.op("Unsqueeze", pairs, [0])

    def windows(self, grid, side, width, padding):
        """(windows, side², width), and the number of windows down and across."""
        sides = self.sides(grid)
        counts = self.op("Div", self.op("Add", sides, side - 1), side)
        if padding:  # what a token of zeros would have given
            extra = self.joined([0] * 5, self.op("Sub", self.op("Mul", counts, side), sides), [0])
            grid = self.op("Add", self.op("Pad", self.op("Sub", grid, padding), extra), padding)
        grid = self.op("Reshape", grid, self.joined([-1, side], self.part(counts, 1, 2, 0), [side * width]))
        return self.op("Reshape", self.op("Transpose", grid, perm=[0, 2, 1, 3]), [-1, side**2, width]), counts

    def attention(self, grid, name, inputs, width, heads, side):
        matrix, bias = self.pair(f"{name}.qkv", 3 * width, inputs)
        matrix, step, parts = self.op("Transpose", matrix), 1 + (inputs != width), []
        for index in range(3):
            own, own_bias = (
                self.part(each, index * width, (index + 1) * width, -1) for each in (matrix, bias)
            )
            part, padding = self.product(grid, own, own_bias), side % 7 == 0 and own_bias
            if index == 0:
                query = part = self.pooled(part) if step > 1 else part
            if side:
                part, counts = self.windows(part, side if index else side // step, width, padding)
            parts.append(self.op("Reshape", part, [0, -1, width]))
        mixed = self.op("com.microsoft.MultiHeadAttention", *parts, num_heads=heads)
        if side:
            side //= step
            mixed = self.op("Reshape", mixed, self.joined(counts, [side, side * width]))
            mixed = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
            mixed = self.op("Reshape", mixed, self.joined([1], self.op("Mul", counts, side), [width]))
            mixed = self.op("Slice", mixed, [0, 0], self.sides(query), [1, 2])
        else:
            mixed = self.op("Reshape", mixed, self.op("Shape", query))
        return self.linear(mixed, f"{name}.proj", width, width)

    def block(self, grid, name, inputs, width, heads, side):
        normed = self.norm(grid, f"{name}.layer_norm1", inputs)
        if inputs != width:
            grid = self.pooled(self.linear(normed, f"{name}.proj", inputs, width))
        grid = self.op("Add", grid, self.attention(normed, f"{name}.attn", inputs, width, heads, side))
        hidden = self.linear(
            self.norm(grid, f"{name}.layer_norm2", width), f"{name}.mlp.proj_in", width, 4 * width
        )
        return self.op("Add", grid, self.linear(self.gelu(hidden), f"{name}.mlp.proj_out", 4 * width, width))

    def embed(self, rgb):
        name = "vision_encoder.backbone"
        pixels = self.op("Div", self.op("Sub", self.op("Cast", rgb, to=TensorProto.FLOAT), MEAN), SPREAD)
        filters = self.pair(f"{name}.patch_embed.projection", 96, 3, 7, 7)
        grid = self.channels_last(
            self.op("Conv", self.channels_first(pixels), *filters, strides=[4, 4], pads=[3] * 4)
        )
        sides = self.sides(grid)
        down, across = (
            self.op(
                "Resize",
                np.eye(7),
                "",
                "",
                self.joined(self.part(sides, axis, axis + 1, 0), [7]),
                mode="cubic",
            )
            for axis in (0, 1)
        )
        table = self.op("Reshape", self.channels_last(self.weight(f"{name}.pos_embed", 1, 96, 7, 7)), [7, -1])
        places = self.op("MatMul", across, self.op("Reshape", self.op("MatMul", down, table), [-1, 7, 96]))
        window = self.channels_last(self.weight(f"{name}.pos_embed_window", 1, 96, 8, 8))
        tiled = self.op("Tile", window, self.joined([1], self.op("Div", sides, 8), [1]))
        return self.op("Add", self.op("Add", grid, places), tiled)

    def model(self):
        grid, number, levels = self.embed("rgb"), 0, []
        inputs, _, side, _ = STAGES[0]
        for stage, (width, heads, window, depth) in enumerate(STAGES):
            for _ in range(depth):
                name = f"vision_encoder.backbone.blocks.{number}"
                grid = self.block(grid, name, inputs, width, heads, 0 if number in GLOBAL_BLOCKS else side)
                inputs, side, number = width, window, number + 1
            matrix, bias = self.pointwise(f"vision_encoder.neck.convs.{3 - stage}", width, WIDTH)
            if stage < 2:  # the decoder's first step follows at once, so the two make one small product
                then, last = self.pointwise(f"mask_decoder.conv_s{stage}", WIDTH, 32 << stage)
                matrix, bias = (
                    self.op("MatMul", matrix, then),
                    self.op("Add", self.op("MatMul", bias, then), last),
                )
            levels.append(self.op("Add", self.op("MatMul", grid, matrix), bias))
        coarse = self.op("Add", levels[2], self.op("Resize", levels[3], "", [1.0, 2.0, 2.0, 1.0]))
        coarse = self.op("Add", coarse, self.weight("no_memory_embedding", 1, 1, WIDTH))
        for name, level in zip(FEATURES, [*levels[:2], coarse], strict=True):
            self.op("Identity", level, out=name)
        rgb = helper.make_tensor_value_info("rgb", TensorProto.UINT8, [1, "height", "width", 3])
        return self.finished("sam-encoder", [rgb], grids())


class Decoder(SamBuilder):
    def waves(self, places):
        """The embedding of (..., 2) places, whose x and y run from 0 to 1."""
        table = self.weight("shared_image_embedding.positional_embedding", 2, WIDTH // 2)
        angles = self.op("MatMul", self.op("Mul", self.op("Sub", places, 0.5), 4 * np.pi), table)
        return self.op("Concat", self.op("Sin", angles), self.op("Cos", angles), axis=-1)

    def prompts(self):
        """A kind is 0 for outside, 1 for inside, 2 and 3 for a box's corners, and 4 for the closing token."""
        kinds = self.joined(
            self.weight("prompt_encoder.point_embed.weight", 4, WIDTH),
            self.weight("prompt_encoder.not_a_point_embed.weight", 1, WIDTH),
        )
        is_placed = self.op("Gather", [[1.0]] * 4 + [[0.0]], "kinds")
        points = self.op(
            "Add", self.op("Mul", self.waves("points"), is_placed), self.op("Gather", kinds, "kinds")
        )
        counts = {"obj_score_token": 1, "iou_token": 1, "mask_tokens": MASKS}
        own = [self.weight(f"mask_decoder.{name}.weight", count, WIDTH) for name, count in counts.items()]
        return self.op("Unsqueeze", self.joined(*own, points), [0])

    def earlier_mask(self):
        name, grid = "prompt_encoder.mask_embed", self.op("Unsqueeze", "earlier", [0, 3])
        for layer, shape in enumerate([(4, 1, 2, 2), (16, 4, 2, 2)], 1):
            grid = self.op(
                "Conv", self.channels_first(grid), *self.pair(f"{name}.conv{layer}", *shape), strides=[2, 2]
            )
            grid = self.gelu(self.norm(self.channels_last(grid), f"{name}.layer_norm{layer}", shape[0]))
        matrix, bias = self.pointwise(f"{name}.conv3", 16, WIDTH)
        is_given = self.op("Greater", self.op("ReduceMax", self.op("Abs", "earlier"), keepdims=0), 0.0)
        none = self.weight("prompt_encoder.no_mask_embed.weight", 1, WIDTH)
        return self.op("Where", is_given, self.op("Add", self.op("MatMul", grid, matrix), bias), none)

    def attention(self, name, *tokens, inner=WIDTH // 2):
        parts = [
            self.linear(each, f"{name}.{part}_proj", WIDTH, inner)
            for each, part in zip(tokens, "qkv", strict=True)
        ]
        mixed = self.op("com.microsoft.MultiHeadAttention", *parts, num_heads=HEADS)
        return self.linear(mixed, f"{name}.o_proj", inner, WIDTH)

    def mlp(self, tokens, name, *widths):
        layers = ["proj_in", *(f"layers.{index}" for index in range(len(widths) - 2)), "proj_out"]
        for index, layer in enumerate(layers):
            tokens = self.op("Relu", tokens) if index else tokens
            tokens = self.linear(tokens, f"{name}.{layer}", (WIDTH, *widths)[index], widths[index])
        return tokens

    def transformer(self, prompts, keys, places):
        def added(tokens, change, norm):
            return self.norm(self.op("Add", tokens, change) if tokens else change, norm, WIDTH, 1e-5)

        def placed():
            return self.op("Add", queries, prompts), self.op("Add", keys, places)

        queries = prompts
        for layer in range(2):
            name = f"mask_decoder.transformer.layers.{layer}"
            own = self.op("Add", queries, prompts) if layer else queries
            change = self.attention(f"{name}.self_attn", own, own, queries, inner=WIDTH)
            queries = added(layer and queries, change, f"{name}.layer_norm1")
            change = self.attention(f"{name}.cross_attn_token_to_image", *placed(), keys)
            queries = added(queries, change, f"{name}.layer_norm2")
            queries = added(queries, self.mlp(queries, f"{name}.mlp", 2048, WIDTH), f"{name}.layer_norm3")
            change = self.attention(f"{name}.cross_attn_image_to_token", *placed()[::-1], queries)
            keys = added(keys, change, f"{name}.layer_norm4")
        change = self.attention("mask_decoder.transformer.final_attn_token_to_image", *placed(), keys)
        return added(queries, change, "mask_decoder.transformer.layer_norm_final_attn"), keys

    def doubled(self, grid, name, inputs, outputs, skip):
        """A transposed convolution of 2×2 at a stride of 2, as a product."""
        filters = self.op(
            "Transpose", self.weight(f"{name}.weight", inputs, outputs, 2, 2), perm=[0, 2, 3, 1]
        )
        bias = self.op("Tile", self.weight(f"{name}.bias", outputs), [4])
        grid = self.product(grid, self.op("Reshape", filters, [inputs, -1]), bias)
        grid = self.op("Transpose", self.op("Reshape", grid, [0, 0, 0, 2, -1]), perm=[0, 1, 3, 2, 4])
        return self.op("Add", self.op("Reshape", grid, self.op("Shape", skip)), skip)

    def model(self):
        keys = self.op("Reshape", self.op("Add", "coarse", self.earlier_mask()), [1, -1, WIDTH])
        tokens, keys = self.transformer(self.prompts(), keys, self.waves("cells"))
        grid = self.op("Reshape", keys, self.op("Shape", "coarse"))
        grid = self.doubled(grid, "mask_decoder.upscale_conv1", WIDTH, 64, "middle")
        grid = self.gelu(self.norm(grid, "mask_decoder.upscale_layer_norm", 64))
        grid = self.gelu(self.doubled(grid, "mask_decoder.upscale_conv2", 64, 32, "fine"))
        heads = [
            self.mlp(
                self.op("Gather", tokens, 2 + mask, axis=1),
                f"mask_decoder.output_hypernetworks_mlps.{mask}",
                WIDTH,
                WIDTH,
                32,
            )
            for mask in range(MASKS)
        ]
        masks = self.op("MatMul", self.op("Squeeze", grid, [0]), self.op("Transpose", self.joined(*heads)))
        self.op("Transpose", masks, perm=[2, 0, 1], out="masks")
        ratings = self.mlp(
            self.op("Gather", tokens, 1, axis=1), "mask_decoder.iou_prediction_head", WIDTH, WIDTH, MASKS
        )
        self.op("Sigmoid", self.op("Squeeze", ratings, [0]), out="ratings")
        inputs = [
            *grids(),
            floats("cells", "cells", 2),
            floats("points", "points", 2),
            helper.make_tensor_value_info("kinds", TensorProto.INT64, ["points"]),
            floats("earlier", "fine rows", "fine columns"),
        ]
        outputs = [floats("masks", MASKS, "fine rows", "fine columns"), floats("ratings", MASKS)]
        return self.finished("sam-decoder", inputs, outputs)


if __name__ == "__main__":
    for part, builder in (("encoder", Encoder), ("decoder", Decoder)):
        for name, quantised in (("int8", True), ("float", False)):
            (GRAPHS / f"sam-{part}-{name}.onnx").write_bytes(builder(quantised).model().SerializeToString())
