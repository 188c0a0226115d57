"""What the commands print when they finish. Users' text is never read as markup."""

from collections.abc import Mapping
from typing import Any

from coffea_pol import registry
from coffea_pol.core.secrets import redact
from coffea_pol.report.pages import result_titles, with_error
from coffea_pol.storage.outputs import REPORT, SUMMARY


def _within(output: str, *names: str) -> str:
    """Name a file in an output folder or address."""
    folder = redact(output).partition("?")[0] if "://" in output else output
    return "/".join([folder.rstrip("/"), *names])


def print_report(output: str) -> None:
    """Say where a folder's report is."""
    print(f"Report: {_within(output, REPORT)}")


def print_run(summary: Mapping[str, Any], output: str, has_report: bool) -> None:
    """Print each dataset's selected events, results, chosen settings and notes."""
    titles = result_titles(registry.process_named(summary["analysis"]).analysis_type())
    for dataset, section in summary.get("datasets", {"": summary}).items():
        counts = f"{section['events_selected']:,} of {section['events_read']:,} events."
        print(f"\n{dataset}: selected {counts}" if dataset else f"Selected {counts}")
        for name, rows in section["results"].items():
            print(titles.get(name, name))
            for row, result in rows.items():
                print(f"  {row.replace('_', ' '):<16}{with_error(result)}")
        if section["calibration"]:
            print(f"Purity against score\n  {'score':<16}{'events':>10}{'mean':>8}  purity")
        for band in section["calibration"]:
            cells = f"{'{low:g} to {high:g}'.format(**band):<16}{band['events']:>10,}"
            print(f"  {cells}{band['mean_score']:>8.3f}  {with_error(band['purity'])}")
        for name, shifted in section["shifted"].items():
            change = "" if shifted["change"] is None else f", {shifted['change']:+.2%} in weight"
            print(f"Under {name}: selected {shifted['events_selected']:,} events{change}.")
        for choice in section["choices"]:
            print("Chose {setting} = {value}: {reason}.".format(**choice))
        for note in section["notes"]:
            print(note)
    for entry in summary["skipped"]:
        print(f"Left out: {entry['error']}")
    if has_report:
        print_report(output)
    else:
        print(f"Summary: {_within(output, SUMMARY)}")


def print_templates(summary: Mapping[str, Any], output: str) -> None:
    """Print each region's bins and yields, the cross-checks and the notes."""
    from coffea_pol.report.fit_report import templates_lines

    print("Expected events", *templates_lines(summary), sep="\n")
    for note in summary["notes"]:
        print(note)
    print(f"Workspace, datacard and report: {output}")


def _fit_lines(summary: Mapping[str, Any]) -> list[str]:
    from coffea_pol.report.fit_report import fit_lines  # which imports pyhf, as a run need not

    return fit_lines(summary)


def print_fit(summary: Mapping[str, Any], output: str) -> None:
    """Print a fit's results, and the note that says what they cover."""
    print(*_fit_lines(summary), *summary["notes"][:1], sep="\n")
    print_report(output)


def print_study(summary: Mapping[str, Any], output: str) -> None:
    """Print the closure and the models' σ_LL for each sample of a ZZ study."""
    from coffea_pol.studies.zz_paper.report import percent

    for name, sample in summary["samples"].items():
        print(f"{name}: {sample['labelled']['events']:,} labelled events")
        for row in sample["closure"]:
            differences = [
                f"{state} {percent(result['difference'])}"
                for state, result in row["states"].items()
                if "direct" in result
            ]
            if differences:
                print(f"  {_closure_title(sample, row)}")
                print(f"    {', '.join(differences)}")
        print("  σ_LL against the labels, on the test events")
        for model in sample["models"]:
            if model["trained_on"] in (None, name):
                print(f"    {_with_size(model):<24} {percent(model['difference'])}")
    print_report(output)


def _closure_title(sample: Mapping[str, Any], row: Mapping[str, Any]) -> str:
    source = sample["model"] if row["ratios"] == "model" else "the labels"
    title = f"Fractions from {source} against the direct simulation"
    if not sample["match"]:
        return title
    preposition = "with" if row["weighting"] == "matched" else "without"
    return f"{title}, {preposition} {sample['match']}"


def _with_size(method: Mapping[str, Any]) -> str:
    """Name a model or a method, with the size at which it was trained if it has one."""
    return f"{method['name']} ({method['size']})" if method["size"] else str(method["name"])


def print_pairing(summary: Mapping[str, Any], output: str) -> None:
    """Print each method's purity and efficiencies for each sample of a tt̄ study."""
    from coffea_pol.studies.ttbar_paper.report import efficiency_text, points, too_small_note

    figures = ("purity", "efficiency_at_99", "efficiency_at_95")
    headings = "".join(f"{figure.replace('_', ' '):>18}" for figure in figures)
    for name, sample in summary["samples"].items():
        print(f"{name}: {sample['events']:,} events")
        if note := too_small_note(sample):
            print(f"  {note}")
            continue
        print(f"  {'in %':<28}{headings}")
        for method in sample["methods"]:
            efficiencies = (efficiency_text(method, purity) for purity in ("99", "95"))
            cells = "".join(f"{cell:>18}" for cell in (points(method["purity"]), *efficiencies))
            print(f"  {_with_size(method):<28}{cells}")
    print_report(output)


def print_demo(summaries: Mapping[str, Any], paper: Mapping[str, Any], output: str) -> None:
    """Print the demo's cross sections beside the paper's, and its other results."""
    ours = summaries["zz"]["results"]["cross_sections_fb"]
    print("\nZZ → e⁺e⁻μ⁺μ⁻ at 13 TeV: fiducial cross sections at leading order [fb]")
    print(f"  {'state':<8}{'coffea-pol':<22}paper")
    for state, published in paper.items():
        print(f"  {state:<8}{with_error(ours[state]):<22}{with_error(published)}")
    print("\nWZ → 3ℓν with a parton's recoil: polarisation fractions of the selected events")
    for state in ("LL", "LT", "TL", "TT"):
        print(f"  {state:<8}{with_error(summaries['wz']['results']['fractions'][state])}")
    purity = summaries["ttbar"]["results"]["purity"]["all_selected"]
    print(f"\nDilepton tt̄: pairing purity {with_error(purity)} at full efficiency\n")
    print(*_fit_lines(summaries["fit"]), sep="\n")
    print(f"\nWorkspace: {_within(output, 'templates', 'workspace.json')}")
    for name in summaries:
        print(f"Report: {_within(output, name, REPORT)}")
