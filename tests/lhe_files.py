"""A small LHE file of four-lepton events."""

from helpers import four_leptons

LEPTONS = four_leptons(1, 30, m4l=220, rapidity=0.2)
CODES = (-11, 11, -13, 13)


def lhe_text():
    """Give 30 events at 8 TeV, of which one has a negative weight."""
    lines = ['<LesHouchesEvents version="3.0">', "<header>a < b & c</header>", "<init>"]
    lines += ["2212 2212 4.0E+03 4.0E+03 0 0 1 1 3 1", "2.0E-02 1.0E-04 1.0 1", "</init>"]
    for number, event in enumerate(LEPTONS):
        lines += ["<event>", f"5 1 {-2.0 if number == 3 else 2.0} 91.0 0.007 0.118"]
        lines.append("1 -1 0 0 501 0 0.0 0.0 110.0 110.0 0.0 0.0 9.0")
        for code, p in zip(CODES, event, strict=True):
            lines.append(f"{code} 1 1 1 0 0 {' '.join(f'{x:.12E}' for x in p)} 0.0 0.0 9.0")
        lines += ["# a comment", "<rwgt><wgt id='1'> 3.0 </wgt></rwgt>", "</event>"]
    return "\n".join([*lines, "</LesHouchesEvents>", ""])
