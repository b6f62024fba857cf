"""The colour description that HEIF and AVIF files may carry in place of an ICC profile (ITU-T H.273)."""

import numpy as np

_D65 = (0.3127, 0.3290, 1.0)
# x, y of red, green and blue. Other codes are sRGB's primaries, or close to them.
_WIDE_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_HDR_TRANSFERS = (16, 18)  # PQ, HLG


def nclx_profile(primaries: int) -> bytes | None:
    """An ICC profile for wide-gamut primaries, with sRGB's curve."""
    if primaries not in _WIDE_PRIMARIES:
        return None
    import imagecodecs

    levels = np.linspace(0, 1, 4096, dtype=np.float32)
    curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    corners = [value for x, y in _WIDE_PRIMARIES[primaries] for value in (x, y, 1.0)]
    return imagecodecs.cms_profile("rgb", whitepoint=_D65, primaries=corners, transferfunction=curve)


def nclx_notes(transfer: int) -> tuple[str, ...]:
    hdr = transfer in _HDR_TRANSFERS
    return ("This HDR image was not tone-mapped, so it looks flatter than in a viewer.",) if hdr else ()
