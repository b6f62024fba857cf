"""Count the vector instructions in each kernel's x86 machine code: python benchmarks/vectors.py"""

import os
import re
import tempfile

from timing import print_table

with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # cached code cannot be inspected
    from acsfcm import compiling

    rows = []
    for kernel in compiling.kernels(compiling.SEGMENTING):
        (code,) = kernel.compile().inspect_asm().values()
        counts = [len(re.findall(pattern, code)) for pattern in (r"\bv\w+p[sd]\s.*%[yz]mm", r"\bv\w*gather")]
        rows.append((kernel.__name__, *counts))
    print_table(["Kernel", "Wide float instructions", "Gathers"], rows)
