import subprocess
import sys

import pytest

from demo.tour import run_quietly


def test_a_setup_commands_output_is_shown_only_if_it_fails(capfd):
    run_quietly([sys.executable, "-c", "print('fine')"], {})
    assert capfd.readouterr() == ("", "")

    with pytest.raises(subprocess.CalledProcessError):
        run_quietly([sys.executable, "-c", "raise SystemExit('refused')"], {})
    assert "refused" in capfd.readouterr().out
