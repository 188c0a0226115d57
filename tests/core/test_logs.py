"""A Python caller decides what the package says, and no record holds a secret."""

import logging
import subprocess
import sys

import coffea_pol  # noqa: F401


def printed(code):
    script = f"import logging, coffea_pol; log = logging.getLogger('coffea_pol.running.x'); {code}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_only_warnings_show_until_the_caller_asks():
    both = "log.info('progress'); log.warning('doubt')"
    assert printed(both) == "doubt\n"
    asking = "logging.basicConfig(level='INFO', format='%(message)s')"
    assert printed(f"{asking}; {both}") == "progress\ndoubt\n"
    assert printed(f"logging.getLogger('coffea_pol').setLevel('ERROR'); {both}") == ""


def test_a_callers_handler_sees_no_secret(caplog):
    logging.getLogger("coffea_pol.running.x").warning(
        "at %s", "https://me:hunter2@localhost/a.root"
    )
    assert "localhost/a.root" in caplog.text
    assert "hunter2" not in caplog.text
