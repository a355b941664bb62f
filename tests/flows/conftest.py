import json

import pytest

from flows.cli.main import main
from flows.jobs.request import Request
from flows.jobs.stages import run_job
from she_model.metrics import meteor_jar
from tests.support import TINY


@pytest.fixture(scope="session")
def run_stages():
    """The whole job in this process, without Prefect, and without the Meteor jar's seconds."""

    def run(folder, source, publish=None, **settings):
        changes = TINY | {key.replace("__", "."): value for key, value in settings.items()}
        request = Request([str(source)], str(folder / "workspace"), settings=changes, publish=publish)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
            return run_job(request)

    return run


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `she` in this process, without the Meteor jar. Returns its output, or its error if one is expected."""
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    monkeypatch.setattr("flows.cli.main.log_to_stderr", lambda _: None)

    def run(*arguments, status=0):
        returned = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert returned == status, output.err
        if status:
            return output.err
        return json.loads(output.out) if "--json" in arguments else output.out

    return run
