"""Evaluate MadGraph's tree-level W±Z → eν μ⁺μ⁻ matrix elements at random points.

    python datasets/make_wz_points.py path/to/mg5_aMC tests/wz/data/madgraph_points.csv

Needs MadGraph5_aMC@NLO 3.5.7, make and gfortran. It uses no code of the package, whose
amplitudes the points test.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SEED = 7
MZ = 91.1535
# So small that the s-channel W's width does not spoil the gauge cancellations.
WIDTH = 2e-5
PARAMETERS = {"MZ": MZ, "Gf": 1.16638e-5, "aEWM1": 132.29079, "aS": 0.118, "WZ": WIDTH, "WW": WIDTH}
# The two incoming partons, the W, and the outgoing parton.
PROCESSES = [
    ("u", "d~", "w+", ""),
    ("d", "u~", "w-", ""),
    ("u", "d~", "w+", "g"),
    ("u", "g", "w+", "d"),
    ("d~", "g", "w+", "u~"),
    ("d", "u~", "w-", "g"),
    ("d", "g", "w-", "u"),
    ("u~", "g", "w-", "d~"),
]
PDG_IDS = {"": 0, "d": 1, "d~": -1, "u": 2, "u~": -2, "g": 21}
W_DECAYS = {"w+": "w+ > e+ ve", "w-": "w- > e- ve~"}
STATES = ["UU", "LL", "LT", "TL", "TT"]
POLARISATION_SYNTAX = {"U": "", "L": "{0}", "T": "{T}"}
# In GeV: each process has one point between each two neighbours.
MASS_EDGES = np.array([172.0, 178.0, 220.0, 320.0, 550.0, 1100.0, 1600.0])
PARTICLES = ["p1", "p2", "p3", "lw", "nu", "lplus", "lminus"]

# Replaces check_sa.f. Prints M_W, then |M|² for each line of momenta that it reads.
DRIVER = """\
      PROGRAM DRIVER
      IMPLICIT NONE
      INCLUDE 'coupl.inc'
      INCLUDE 'nexternal.inc'
      REAL*8 P(0:3,NEXTERNAL),SQUARE
      CALL SETPARA('param_card.dat')
      WRITE(*,'(A,ES25.16)') 'OUT',MDL_MW
 10   READ(*,*,END=20) P
      CALL SMATRIX(P,SQUARE)
      WRITE(*,'(A,ES25.16)') 'OUT',SQUARE
      GOTO 10
 20   END
"""


def run(command: list[str], directory: Path, text: str = "") -> str:
    """Run a program on the given input, and return what it prints."""
    result = subprocess.run(
        command, cwd=directory, input=text, text=True, stdout=subprocess.PIPE, check=True
    )
    return result.stdout


def set_parameters(card: Path) -> None:
    """Write PARAMETERS into a parameter card; MadGraph's `set` would round them to 7 digits."""
    text = card.read_text()
    for name, value in PARAMETERS.items():
        text, count = re.subn(rf"\S+( # {name}\s)", rf"{value:.10e}\1", text)
        if count != 1:
            raise ValueError(f"{card} has {count} lines for {name}")
    card.write_text(text)


def build(madgraph: Path, work: Path, state: str) -> list[Path]:
    """Generate and compile one state's matrix elements, and return a directory for each process."""
    w_state, z_state = (POLARISATION_SYNTAX[letter] for letter in state)
    commands = ["import model sm-no_b_mass"]
    for number, (first, second, w, parton) in enumerate(PROCESSES, start=1):
        production = f"{first} {second} > {w}{w_state} z{z_state} {parton}"
        commands.append(f"add process {production}, {W_DECAYS[w]}, z > mu+ mu- @{number}")
    commands.append(f"output standalone {state}")
    (work / "commands.mg5").write_text("\n".join(commands) + "\n")
    run([str(madgraph), "commands.mg5"], work)
    set_parameters(work / state / "Cards/param_card.dat")

    directories = []
    for number in range(1, len(PROCESSES) + 1):
        (directory,) = (work / state / "SubProcesses").glob(f"P{number}_*")
        (directory / "check_sa.f").unlink()
        (directory / "check_sa.f").write_text(DRIVER)
        run(["make", "check"], directory)
        directories.append(directory)
    return directories


def evaluate(directory: Path, rows: list[Array]) -> list[float]:
    """Run the driver on rows of momenta, and return M_W followed by each row's |M|²."""
    text = "".join(" ".join(f"{value:.17e}" for value in row) + "\n" for row in rows)
    lines = run(["./check"], directory, text).splitlines()
    return [float(line.split()[1]) for line in lines if line.startswith("OUT")]


def boost(momentum: Array, parent: Array, mass: float) -> Array:
    """Take (px, py, pz, E) from the rest frame of a parent to where that has the given momentum."""
    energy = (parent[3] * momentum[3] + parent[:3] @ momentum[:3]) / mass
    along_parent = (momentum[3] + energy) / (parent[3] + mass)
    return np.append(momentum[:3] + along_parent * parent[:3], energy)


def decay(rng: np.random.Generator, mass: float, first: float, second: float) -> list[Array]:
    """Draw an isotropic decay at rest into two particles with the masses `first` and `second`."""
    direction = rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    energy = (mass**2 + first**2 - second**2) / (2 * mass)
    momentum = np.sqrt(energy**2 - first**2) * direction
    return [np.append(momentum, energy), np.append(-momentum, mass - energy)]


def draw_partons(rng: np.random.Generator, mass: float, radiates: bool) -> list[Array]:
    """Draw the two incoming partons and the outgoing one, in the WZ rest frame with py = 0."""
    forward = np.array([0.0, 0.0, 1.0, 1.0])
    backward = np.array([0.0, 0.0, -1.0, 1.0])
    if not radiates:
        return [mass / 2 * forward, mass / 2 * backward, np.zeros(4)]

    # First in the partons' centre-of-mass frame.
    energy = np.exp(rng.uniform(np.log(20), np.log(600)))
    cosine = rng.uniform(-0.95, 0.95)
    sine = rng.choice([-1, 1]) * np.sqrt(1 - cosine**2)
    outgoing = energy * np.array([sine, 0.0, cosine, 1.0])
    wz_energy = np.hypot(mass, energy)
    beam_energy = (wz_energy + energy) / 2
    partons = [beam_energy * forward, beam_energy * backward, outgoing]
    reversed_wz = np.append(outgoing[:3], wz_energy)
    return [boost(parton, reversed_wz, mass) for parton in partons]


def draw_point(rng: np.random.Generator, mass: float, w_mass: float, radiates: bool) -> Array:
    """Draw the momenta of PARTICLES as (7, 4), rounded as the table holds them."""
    partons = draw_partons(rng, mass, radiates)
    w, z = decay(rng, mass, w_mass, MZ)
    w_leptons = [boost(lepton, w, w_mass) for lepton in decay(rng, w_mass, 0, 0)]
    z_leptons = [boost(lepton, z, MZ) for lepton in decay(rng, MZ, 0, 0)]
    momenta = np.array(partons + w_leptons + z_leptons)
    return np.char.mod("%.15g", momenta).astype(float)


def in_madgraph_order(point: Array) -> Array:
    """Flatten a point with the energies first and the outgoing parton, if there is one, last."""
    ordered = point[[0, 1, 3, 4, 5, 6, 2]]
    present = ordered[ordered[:, 3] > 0]
    return np.roll(present, 1, axis=1).ravel()


def header(w_mass: float) -> str:
    """Return the table's comment lines and column names."""
    momenta = [f"{name}_{part}" for name in PARTICLES for part in ("px", "py", "pz", "E")]
    lines = [
        "# W Z (+ parton) -> e nu mu+ mu- at tree level, from MadGraph5_aMC@NLO 3.5.7 standalone.",
        "# Made by datasets/make_wz_points.py. Momenta in GeV in the WZ rest frame, bosons on",
        "# shell. p1, p2: incoming partons; p3: outgoing parton, or zeros; lw: the W's electron.",
        "# UU, LL, LT, TL, TT (W first): spin- and colour-averaged |M|^2, times",
        f"# (M_W Gamma_W)^2 (M_Z Gamma_Z)^2, with both widths {WIDTH} GeV. Diagonal CKM matrix.",
        f"# M_W = {w_mass:.15g}, M_Z = {MZ}, G_F = {PARAMETERS['Gf']},"
        f" 1/alpha = {PARAMETERS['aEWM1']}, alpha_s = {PARAMETERS['aS']}",
        ",".join(["id_1", "id_2", "id_3", *momenta, *STATES]),
    ]
    return "\n".join(lines)


def main(madgraph: Path, table: Path) -> None:
    """Write the table."""
    rng = np.random.default_rng(SEED)
    rows = []
    with tempfile.TemporaryDirectory() as work:
        programs = {state: build(madgraph, Path(work), state) for state in STATES}
        (w_mass,) = evaluate(programs["UU"][0], [])
        propagators = (w_mass * WIDTH) ** 2 * (MZ * WIDTH) ** 2
        for index, (first, second, _, parton) in enumerate(PROCESSES):
            ids = [PDG_IDS[name] for name in (first, second, parton)]
            for mass in rng.uniform(MASS_EDGES[:-1], MASS_EDGES[1:]):
                point = draw_point(rng, mass, w_mass, radiates=bool(parton))
                momenta = [in_madgraph_order(point)]
                squares = [evaluate(programs[state][index], momenta)[1] for state in STATES]
                rows.append([*ids, *point.ravel(), *np.multiply(squares, propagators)])
    table.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(table, rows, fmt="%.15g", delimiter=",", header=header(w_mass), comments="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("madgraph", type=Path, help="the path of mg5_aMC")
    parser.add_argument("table", type=Path, help="the CSV file to write")
    arguments = parser.parse_args()
    main(arguments.madgraph.absolute(), arguments.table)
