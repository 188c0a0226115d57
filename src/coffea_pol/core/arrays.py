"""The type of the NumPy arrays that the package passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
