"""Count the vector instructions in each kernel's x86 machine code: python benchmarks/vectors.py"""

import os
import re
import tempfile

from timing import print_table

KINDS = {
    "Wide float instructions": r"\bv\w+p[sd]\s.*%[yz]mm",
    "Gathers (slow)": r"\bv\w*gather",
    "Masked stores (slow)": r"maskmov\w+\s+%",
}

with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # cached code cannot be inspected
    from acsfcm.core import compiling

    rows = []
    for kernel in compiling.all_kernels():
        (code,) = kernel.compile().inspect_asm().values()
        rows.append((kernel.__name__, *(len(re.findall(pattern, code)) for pattern in KINDS.values())))
    print_table(["Kernel", *KINDS], rows)
