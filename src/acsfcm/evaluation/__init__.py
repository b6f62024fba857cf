"""Read masks, and score segmentations against ground truth.

`masks` is the product's one mask reader. `job` uses it for `evaluate`, `keep` for `--mask`, and `marks`
for `--examples`.
"""
