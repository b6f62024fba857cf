"""Write DINOv2-small as ONNX graphs without weights: python training/backbone.py.

The graphs name their weights as the published checkpoint does. They also say how each matrix is quantised,
and ONNX Runtime folds those steps into constants when `acsfcm.networks.pretrained` fills the graph.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from acsfcm.networks.backbone import LAYERS, PATCH_SIDE
from acsfcm.networks.pretrained import GRAPHS

WIDTH, HEADS, DEPTH, TRAINED_GRID = 384, 6, 12, 37
MEAN, SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # ImageNet's
# Without VNNI, x86 adds pairs of 8-bit products in 16 bits. Seven-bit weights cannot overflow that; see
# `reduce_range` in https://onnxruntime.ai/docs/performance/model-optimizations/quantization.html
LARGEST_WEIGHT = 63


class Builder:
    def __init__(self, quantised):
        self.quantised = quantised
        self.nodes, self.initializers = [], {}

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"c{len(self.initializers)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.initializers[name] = numpy_helper.from_array(array, name)
        return name

    def op(self, kind, *inputs, out=None, **attributes):
        domain, _, kind = kind.rpartition(".")
        out = out or f"v{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(kind, map(self.name_of, inputs), [out], domain=domain, **attributes)
        )
        return out

    def weight(self, name, *shape):
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.safetensors")
        self.initializers[name] = tensor
        return name

    def pair(self, name, *shape):
        return self.weight(f"{name}.weight", *shape), self.weight(f"{name}.bias", shape[0])

    def norm(self, tokens, name, width=WIDTH, epsilon=1e-6):
        return self.op("LayerNormalization", tokens, *self.pair(name, width), epsilon=epsilon)

    def linear(self, tokens, name, inputs=WIDTH, outputs=WIDTH, gain=None):
        matrix, bias = self.pair(name, outputs, inputs)
        matrix = self.op("Transpose", matrix)
        if gain:
            gain = self.weight(f"{gain}.lambda1", outputs)
            matrix, bias = self.op("Mul", matrix, gain), self.op("Mul", bias, gain)
        return self.product(tokens, matrix, bias)

    def product(self, tokens, matrix, bias):
        if not self.quantised:
            return self.op("Add", self.op("MatMul", tokens, matrix), bias)
        largest = self.op("ReduceMax", self.op("Abs", matrix), [0], keepdims=0)
        step = self.op("Div", largest, float(LARGEST_WEIGHT))
        whole = self.op("Cast", self.op("Round", self.op("Div", matrix, step)), to=TensorProto.INT8)
        return self.op("com.microsoft.DynamicQuantizeMatMul", tokens, whole, step, "", bias)

    def positions(self, rows, columns):
        """The position embeddings, resized bicubically as two products, which is quicker than directly."""
        table = self.weight("embeddings.position_embeddings", 1, 1 + TRAINED_GRID**2, WIDTH)
        down, across = (
            self.op(
                "Resize",
                np.eye(TRAINED_GRID),
                "",
                "",
                self.op("Concat", size, [TRAINED_GRID], axis=0),
                mode="cubic",
            )
            for size in (rows, columns)
        )
        grid = self.op(
            "Reshape", self.op("Slice", table, [1], [1 + TRAINED_GRID**2], [1]), [TRAINED_GRID, -1]
        )
        grid = self.op("Reshape", self.op("MatMul", down, grid), [-1, TRAINED_GRID, WIDTH])
        return self.op("Slice", table, [0], [1], [1]), self.op("MatMul", across, grid)

    def embed(self, rgb):
        """`rgb` is (rows, PATCH_SIDE, columns, 3 × PATCH_SIDE) bytes."""
        rows, columns = (self.op("Shape", rgb, start=axis, end=axis + 1) for axis in (0, 2))
        pixels = self.op("Cast", self.op("Transpose", rgb, perm=[0, 2, 1, 3]), to=TensorProto.FLOAT)
        pixels = self.op("Reshape", pixels, [0, 0, -1])
        mean, spread = (np.tile(each, PATCH_SIDE**2) for each in (MEAN, SPREAD))
        pixels = self.op("Div", self.op("Sub", pixels, mean), spread)
        filters, bias = self.pair("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH_SIDE, PATCH_SIDE)
        matrix = self.op("Reshape", self.op("Transpose", filters, perm=[2, 3, 1, 0]), [-1, WIDTH])
        first, others = self.positions(rows, columns)
        patches = self.op("Add", self.op("Add", self.op("MatMul", pixels, matrix), bias), others)
        class_token = self.op("Add", self.weight("embeddings.cls_token", 1, 1, WIDTH), first)
        return self.op("Concat", class_token, self.op("Reshape", patches, [1, -1, WIDTH]), axis=1)

    def block(self, tokens, name):
        normed = self.norm(tokens, f"{name}.norm1")
        parts = [
            self.linear(normed, f"{name}.attention.attention.{part}") for part in ("query", "key", "value")
        ]
        mixed = self.op("com.microsoft.MultiHeadAttention", *parts, num_heads=HEADS)
        mixed = self.linear(mixed, f"{name}.attention.output.dense", gain=f"{name}.layer_scale1")
        tokens = self.op("Add", tokens, mixed)
        hidden = self.linear(self.norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1", outputs=4 * WIDTH)
        hidden = self.op("com.microsoft.Gelu", hidden)
        change = self.linear(hidden, f"{name}.mlp.fc2", inputs=4 * WIDTH, gain=f"{name}.layer_scale2")
        return self.op("Add", tokens, change)

    def model(self):
        tokens, outputs = self.embed("rgb"), []
        for layer in range(1, DEPTH + 1):
            tokens = self.block(tokens, f"encoder.layer.{layer - 1}")
            if layer in LAYERS:
                name = self.op("LpNormalization", self.norm(tokens, "layernorm"), out=f"layer{layer}")
                outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "tokens", WIDTH]))
        shape = ["rows", PATCH_SIDE, "columns", 3 * PATCH_SIDE]
        rgb = helper.make_tensor_value_info("rgb", TensorProto.UINT8, shape)
        return self.finished("dinov2-small", [rgb], outputs)

    def finished(self, name, inputs, outputs):
        graph = helper.make_graph(self.nodes, name, inputs, outputs, self.initializers.values())
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


if __name__ == "__main__":
    for name, quantised in (("int8", True), ("float", False)):
        (GRAPHS / f"dinov2-small-{name}.onnx").write_bytes(Builder(quantised).model().SerializeToString())
