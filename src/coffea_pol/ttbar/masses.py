"""The masses and widths that a user asks a method to assume."""

import math

from coffea_pol.core.errors import ConfigError
from coffea_pol.ttbar.constants import WIDTH_TOP, WIDTH_W, Masses


def checked_masses(
    m_top: float, m_w: float, top_width: float = WIDTH_TOP, w_width: float = WIDTH_W
) -> Masses:
    """Check that masses and widths, in GeV, are physical, and return them as floats.

    Whole numbers would make the kernels compile again.
    """
    values = m_top, m_w, top_width, w_width
    try:
        masses = Masses(*map(float, values))
    except (TypeError, ValueError):
        raise ConfigError(f"masses and widths must be numbers, in GeV, not {values}") from None
    if not math.inf > masses.top > masses.w > 0:
        raise ConfigError(f"masses must be finite with m_top > m_w > 0, not {m_top} and {m_w}")
    if not (0 < masses.top_width < math.inf and 0 < masses.w_width < math.inf):
        raise ConfigError(f"widths must be finite and positive, not {top_width} and {w_width}")
    return masses
