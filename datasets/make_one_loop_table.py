"""Tabulate the one-loop QCD correction of each polarisation state of ZZ or WZ with MadLoop.

    python datasets/make_one_loop_table.py path/to/mg5_aMC wz src/coffea_pol/wz/data/one_loop.csv
    python datasets/make_one_loop_table.py path/to/mg5_aMC zz src/coffea_pol/zz/data/one_loop.csv

Needs MadGraph5_aMC@NLO 3.5.7, make and gfortran. No table is written if MadLoop finds a point
unstable, if the poles are wrong, or if W⁻Z differs from W⁺Z.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

DRIVER = Path(__file__).parent / "madloop/qq_vv_driver.f"
MZ = 91.1535
# It follows from PARAMETERS, and only places the grid here.
MW = 80.3499
PARAMETERS = {"MZ": MZ, "Gf": 1.16638e-5, "aEWM1": 132.29079, "aS": 0.118, "WZ": 0.0, "WW": 0.0}
C_F = 4 / 3
POLE_TOLERANCE = 1e-5
# MadLoop's return codes are in the 200s for a stable point, and in the 300s for a rescued one.
FIRST_UNSTABLE_CODE = 400
MAX_COSINE = 0.99995

ZZ_HEADER = (
    "# q qbar -> ZZ at one loop, from MadLoop (MadGraph5_aMC@NLO) at mu = m4l."
    " born_*: share of the Born\n"
    "# cross section (TL equals LT). virtual_*: finite virtual correction,"
    " in alpha_s / 2 pi times that Born.\n"
    "m4l,abs_cos_theta,born_LL,born_LT,born_TT,virtual_LL,virtual_LT,virtual_TT"
)
WZ_HEADER = (
    "# u dbar -> W+ Z at one loop, from MadLoop (MadGraph5_aMC@NLO 3.5.7) at mu = mass = m(WZ).\n"
    "# Made by datasets/make_one_loop_table.py. cos_theta: the W's angle to the u quark, or to\n"
    "# the ubar in d ubar -> W- Z. States name the W first. born_*: share of the Born cross\n"
    "# section. virtual_*: finite virtual correction, in alpha_s / 2 pi times that Born.\n"
    "mass,cos_theta,born_LL,born_LT,born_TL,born_TT,virtual_LL,virtual_LT,virtual_TL,virtual_TT"
)


def run(command: list[str], directory: Path, text: str = "") -> str:
    """Run a program on the given input, and return what it prints."""
    result = subprocess.run(
        command, cwd=directory, input=text, text=True, stdout=subprocess.PIPE, check=True
    )
    return result.stdout


def substitute(card: Path, pattern: str, replacement: str) -> None:
    """Replace the one match of a regular expression in a card."""
    text, count = re.subn(pattern, replacement, card.read_text())
    if count != 1:
        raise ValueError(f"{card} has {count} matches of {pattern}")
    card.write_text(text)


def build(madgraph: Path, process: str, work: Path) -> Path:
    """Generate a process, compile it with the driver, and return the program's directory."""
    commands = [
        "import model loop_sm-no_b_mass",
        f"generate {process} [virt=QCD]",
        "output standalone loop",
    ]
    (work / "commands.mg5").write_text("\n".join(commands) + "\n")
    run([str(madgraph), "commands.mg5"], work)

    cards = work / "loop/Cards"
    for name, value in PARAMETERS.items():
        substitute(cards / "param_card.dat", rf"\S+( # {name}\s)", rf"{value:.10e}\1")
    # The filter would drop or merge helicities by their values at the first few points.
    substitute(cards / "MadLoopParams.dat", r"(#HelicityFilterLevel\n)\S+", r"\g<1>0")

    (directory,) = (work / "loop/SubProcesses").glob("P0_*")
    (directory / "check_sa.f").unlink()
    (directory / "check_sa.f").write_text(DRIVER.read_text())
    run(["make", "check"], directory)
    return directory


def evaluate(madgraph: Path, process: str, points: Array) -> Array:
    """Compute the four Born shares and four virtual corrections at rows of mass and cos Θ."""
    text = "".join(f"{mass} {cosine}\n" for mass, cosine in points)
    with tempfile.TemporaryDirectory() as work:
        directory = build(madgraph, process, Path(work))
        lines = run(["./check"], directory, text).splitlines()
    output = np.array([line.split()[1:] for line in lines if line.startswith("OUT")], float)
    if len(output) != len(points):
        raise RuntimeError("MadLoop stopped early:\n" + "\n".join(lines[-20:]))

    single_pole = np.abs(output[:, 8:12] + 3 * C_F).max()
    double_pole = np.abs(output[:, 12:16] + 2 * C_F).max()
    codes, counts = np.unique(output[:, 16].astype(int), return_counts=True)
    print(f"{process}: return codes {codes} at {counts} points")
    print(f"{process}: single and double poles off by {single_pole:.1e} and {double_pole:.1e}")
    if codes.max() >= FIRST_UNSTABLE_CODE:
        raise RuntimeError("MadLoop found unstable points")
    if not np.maximum(single_pole, double_pole) < POLE_TOLERANCE:
        raise RuntimeError("the poles are not -3 C_F and -2 C_F")
    return output[:, :8]


def grid(masses: Array, cosines: Array) -> Array:
    """Round the nodes as the table holds them, and pair them, sorted by mass and then cos Θ."""
    return np.array([(mass, cosine) for mass in masses.round(3) for cosine in cosines.round(6)])


def crowded_at_the_end(first: float, last: float, count: int) -> Array:
    """Place nodes like the sines of evenly spaced angles."""
    return first + (last - first) * np.sin(np.linspace(0, np.pi / 2, count))


def zz_points() -> Array:
    """Return the ZZ table's grid."""
    velocities = crowded_at_the_end(0.03, 0.9993, 40)
    masses = 2 * MZ / np.sqrt(1 - velocities**2)
    return grid(masses, crowded_at_the_end(0.005, MAX_COSINE, 33))


def wz_points() -> Array:
    """Return the WZ table's grid, whose angular steps are halved around the amplitude's zero."""
    threshold = MW + MZ
    # The amplitude nearly cancels at the threshold, so the shares change fastest there. Steps in
    # the bosons' rapidity grow from 0.01 to 0.3 at 5 TeV.
    offset = 0.15
    last = np.arccosh(5000 / threshold)
    rapidities = np.geomspace(0.01 + offset, last + offset, 48) - offset
    # No node is at cos Θ = 0 exactly, where MadLoop loses digits.
    steps = np.append(np.arange(0.5, 12), np.arange(13, 60, 2))
    forward = MAX_COSINE * np.sin(np.pi / 2 * steps / steps[-1])
    cosines = np.append(-forward[::-1], forward)
    return grid(threshold * np.cosh(rapidities), cosines)


def zz_table(madgraph: Path) -> Array:
    """Compute the ZZ table's rows, which leave out TL."""
    points = zz_points()
    values = evaluate(madgraph, "u u~ > z z", points)
    return np.hstack([points, values[:, [0, 1, 3, 4, 5, 7]]])


def wz_table(madgraph: Path) -> Array:
    """Compute the WZ table's rows, and check a sample of them against W⁻Z."""
    points = wz_points()
    values = evaluate(madgraph, "u d~ > w+ z", points)

    sample = slice(None, None, 59)
    # The driver takes the angle to the d quark, which is opposite to the u~.
    conjugate = evaluate(madgraph, "d u~ > w- z", points[sample] * [1, -1])
    difference = np.abs(conjugate / values[sample] - 1).max()
    print(f"W-Z differs from W+Z by {difference:.1e} at {len(conjugate)} points")
    if not difference < 1e-5:
        raise RuntimeError("W-Z differs from W+Z")
    return np.hstack([points, values])


def main(madgraph: Path, process: str, table: Path) -> None:
    """Write one process's table."""
    compute, header = {"zz": (zz_table, ZZ_HEADER), "wz": (wz_table, WZ_HEADER)}[process]
    rows = compute(madgraph)
    table.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(table, rows, fmt="%.7g", delimiter=",", header=header, comments="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("madgraph", type=Path, help="the path of mg5_aMC")
    parser.add_argument("process", choices=["zz", "wz"])
    parser.add_argument("table", type=Path, help="the CSV file to write")
    arguments = parser.parse_args()
    main(arguments.madgraph.absolute(), arguments.process, arguments.table)
