"""The command, as a user types it."""

import json
import os
import subprocess
import sys
from importlib import resources
from pathlib import Path

import onnx
import pytest
from helpers import as_data, branches, friend, summary_of, write_events, write_slices

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        text=True,
        capture_output=True,
        check=False,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done


def shipped(task):
    return resources.files("coffea_pol") / task / "models/default.onnx"


def edited_model(**changes):
    model = onnx.load(str(shipped("zz")))
    card = json.loads(model.metadata_props[0].value)
    model.metadata_props[0].value = json.dumps(card | changes)
    if not changes:
        del model.metadata_props[:]
    onnx.save(model, "edited.onnx")
    return "edited.onnx"


def saved(name, content):
    Path(name).write_bytes(content)
    return name


def without(sample, branch):
    return write_events("less.root", {k: v for k, v in branches(sample).items() if k != branch})


BOMB = b"a0: &a0 [x]\n" + b"".join(
    b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)
)
MISTAKES = {
    "absent.root: no such file": lambda f: [f, "absent.root"],
    "is listed twice": lambda f: [f, f],
    "has no ROOT, Parquet": lambda f: ["."],
    "text.root: is not a ROOT": lambda f: [saved("text.root", b"hello")],
    "zero.root: is empty": lambda f: [saved("zero.root", b"")],
    "half.root: is cut short": lambda f: [saved("half.root", f.read_bytes()[:2000])],
    "less.root: no branch Muon_phi": lambda f: [without(f, "Muon_phi")],
    "less.root: no branch Muon_looseId": lambda f: [without(f, "Muon_looseId")],
    "less.root: no branch genWeight": lambda f: [without(f, "genWeight")],
    "no tree Other. It has Events, Runs": lambda f: [f, "--tree", "Other"],
    "default.onnx: this is a ttbar model": lambda f: [f, "--model", shipped("ttbar")],
    "parton: not a shipped zz model (default, lo)": lambda f: [f, "--model", "parton"],
    "zz.root: not an ONNX model": lambda f: [f, "--model", f],
    "edited.onnx: this ONNX file has no": lambda f: [f, "--model", edited_model()],
    "format version 2": lambda f: [f, "--model", edited_model(format_version=2)],
    "made for the frame 'lab'": lambda f: [f, "--model", edited_model(frame="lab")],
    "zz lacks: magic": lambda f: [f, "--model", edited_model(inputs=["magic"])],
    "did you mean 'm4l_min'": lambda f: [f, "--set", "cuts.m4l_mn=200"],
    "bad.toml: not a TOML file": lambda f: [f, "--config", saved("bad.toml", b"[cuts")],
    "sqrt_s: must be in GeV": lambda f: [f, "--sqrt-s", "13"],
    "needs an executor that has some": lambda f: [f, "--workers", "2"],
    "did you mean 'workers'": lambda f: [f, "--set", "Wokers=2"],
    "c.toml, or an option: unknown key 'PROCESS' (did you mean 'process'": lambda f: [
        "absent.root",
        "--config",
        saved("c.toml", b'PROCESS = "qqZZ"'),
    ],
    "min no more than max": lambda f: [f, "--set", "muon_id.looseId.min=nan"],
    "big.toml: is larger than 1 MiB": lambda f: [f, "--config", saved("big.toml", b"#" * 2**21)],
    "deep.toml: not a TOML": lambda f: [f, "--config", saved("deep.toml", b"a=" + b"[" * 9999)],
    "more than 20,000,000 values": lambda f: [saved("bomb.yaml", BOMB)],
    "K runs from 0": lambda f: [f, "--shard", "2/2"],
    "needs the number of workers": lambda f: [f, "--executor", "slurm"],
    "No module named 'nowhere'": lambda f: [f, "--hook", "nowhere:objects"],
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistake_gets_one_paragraph_and_no_output(command, zz_file, expected):
    message = command("zz", *MISTAKES[expected](zz_file), "-o", "out")
    assert expected in message
    assert "\n" not in message
    assert not list(Path("out").rglob("*"))


def test_options_override_set_which_overrides_the_configuration(command, ttbar_file, capsys):
    text = b'\xef\xbb\xbfmodel = "parton"\nlevel = "gen"\n[cuts]\nz_veto = 1\njet_pt_min = 40\n'
    options = ["--config", saved("c.toml", text), "--set", "cuts.z_veto=5", "--set", "level=reco"]
    options += ["--model", "smeared", "--btag", "Jet_btagDeepFlavB", "0.5"]
    assert command("ttbar", ttbar_file, "-o", "out", *options) == 0
    used = json.loads(Path("out/summary.json").read_text())["configuration"]
    assert (used["model"], used["level"], used["btag"]["threshold"]) == ("smeared", "reco", 0.5)
    assert (used["cuts"]["z_veto"], used["cuts"]["jet_pt_min"]) == (5, 40)
    assert "Pairing purity" in capsys.readouterr().out


def test_simulate_repeats_from_a_seed_and_keeps_existing_files(command):
    for name in ("a.root", "b.root"):
        assert command("simulate", "zz", "-n", 50, "--seed", 4, "-o", name) == 0
    assert branches("a.root")["Muon_pt"].tolist() == branches("b.root")["Muon_pt"].tolist()
    assert "already exists" in command("simulate", "zz", "-o", "a.root")


def test_the_demo_agrees_with_the_paper_and_needs_no_torch(tmp_path):
    code = "import sys, coffea_pol.cli.app as c; c.build_app()(standalone_mode=False)\n"
    code += "sys.exit('torch' in sys.modules)"
    printed = python("-c", code, "demo", "-o", "here", cwd=tmp_path).stdout
    assert all(
        text in printed
        for text in (
            "0.657510",
            "purity 0.8",
            "Significance of LL",
            str(Path("here/zz/report.html")),
        )
    )
    assert (tmp_path / "here/templates/workspace.json").exists()
    found = json.loads((tmp_path / "here/zz/summary.json").read_text())["results"]
    for state, paper in (("LL", 0.65751), ("LT+TL", 2.6707), ("TT", 7.7887)):
        ours = found["cross_sections_fb"][state]
        assert abs(ours["value"] - paper) < 3 * ours["error"] < 0.02 * paper


def test_help_imports_nothing_heavy():
    imported = python("-X", "importtime", "-m", "coffea_pol", "zz", "--help").stderr
    assert not any(name in imported for name in ("numpy", "awkward", "onnxruntime"))


def test_telemetry_is_off_before_onnxruntime_loads():
    watch = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, a: event == 'import' and a[0] == 'onnxruntime'"
        " and print(os.environ['ORT_DISABLE_TELEMETRY']))\n"
        "import coffea_pol.inference.model"
    )
    unset = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    assert python("-c", watch, env=unset).stdout.split() == ["1"]
    too_late = "import sys; sys.modules['onnxruntime'] = sys; import coffea_pol"
    assert "telemetry may be on" in python("-c", too_late, env=unset).stderr


def test_the_example_processors(zz_file, ttbar_file):
    lines = python(ROOT / "processors/zz_in_your_analysis.py", zz_file).stdout.splitlines()
    longitudinal, transverse = (float(line.split()[-1]) for line in lines[-2:])
    assert longitudinal > 2 * transverse
    last = python(ROOT / "processors/ttbar_with_runner.py", ttbar_file).stdout.splitlines()[-1]
    assert 500 < int(last.split()[-1]) < 2000


def test_the_facility_examples(zz_columns, tmp_path):
    write_slices(zz_columns, tmp_path / "samples/qqZZ", [0, 400, 900])
    write_slices(zz_columns, tmp_path / "samples/ggZZ", [900, 1000])
    write_slices(as_data(zz_columns), tmp_path / "samples/data", [1000, 1100])
    examples, path = ROOT / "processors", f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = examples / "executors.sh", "shards", examples / "fileset.yaml"
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path}, check=True)
    assert summary_of(tmp_path / "out")["events_read"] == 1100
    printed = python(examples / "read_friends.py", "out", "samples/data/part000.root", cwd=tmp_path)
    expected = (friend(tmp_path / "jobs/1", "data/*")["ZZPol_LL"] > 0.1).sum()
    assert int(printed.stdout.split()[-1]) == expected > 0
