"""The largest weight that this CPU can multiply in int8."""

import torch

# Without VNNI the CPU adds pairs of products in 16 bits, which eight-bit weights would overflow.
_HAS_VNNI = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))
LARGEST_WEIGHT = 127 if _HAS_VNNI else 63
