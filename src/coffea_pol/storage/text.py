"""Reading a text file of the user's."""

import gzip
import zlib
from pathlib import Path

from coffea_pol.core.errors import CoffeaPolError, InputError
from coffea_pol.core.limits import MIB


def read_text(path: Path, most_bytes: int, kind: type[CoffeaPolError] = InputError) -> str:
    """Read UTF-8, with a byte-order mark or without, and gzipped if its name says so."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            content = b"" if path.stat().st_size > most_bytes else file.read(most_bytes + 1)
        if max(len(content), path.stat().st_size) > most_bytes:
            raise kind(
                f"{path}: is larger than {most_bytes // MIB} MiB, the most that is supported"
            )
        return content.decode("utf-8-sig")
    except (OSError, EOFError, zlib.error) as error:
        raise kind(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeError as error:
        raise kind(f"{path}: is not UTF-8 text; save it as that ({error})") from None
