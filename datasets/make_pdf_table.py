"""Tabulate an LHAPDF grid at one scale, as the package carries it.

    python datasets/make_pdf_table.py NNPDF31_nnlo_as_0118_luxqed_0000.dat \
        src/coffea_pol/physics/data/pdf.csv

The grid file comes with LHAPDF's set of that name, and with Pythia 8.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

SCALE = 91.1535
FLAVOURS = [-5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5]


def main(grid: Path, table: Path) -> None:
    above_bottom_mass = grid.read_text().split("---")[2].strip().splitlines()
    x, scales, flavours = (np.array(line.split(), float) for line in above_bottom_mass[:3])
    values = np.loadtxt(above_bottom_mass[3:]).reshape(len(x), len(scales), len(flavours))
    at_scale = CubicSpline(np.log(scales), values, axis=1)(np.log(SCALE))
    rows = np.column_stack([x, at_scale[:, [list(flavours).index(f) for f in FLAVOURS]]])
    header = (
        f"x f(x) at {SCALE} GeV, central member of NNPDF31_nnlo_as_0118_luxqed (LHAPDF 325100),\n"
        "by the NNPDF Collaboration. Made by datasets/make_pdf_table.py.\n"
        "x," + ",".join(map(str, FLAVOURS))
    )
    np.savetxt(table, rows[x > 1e-7], fmt="%.7e", delimiter=",", header=header)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
