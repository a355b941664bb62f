import json

import pytest

from flows.cli.main import main
from flows.jobs.request import Request
from flows.jobs.stages import run_job
from she_model.metrics import meteor_jar
from tests.support import TINY, commit_all, noun, write_corpus, write_files


@pytest.fixture(scope="session")
def run_stages():
    """The whole job in this process, without Prefect, and without the Meteor jar's seconds."""

    def run(folder, source, publish=None, **settings):
        changes = TINY | {key.replace("__", "."): value for key, value in settings.items()}
        sources = source if isinstance(source, list) else [source]
        request = Request(list(map(str, sources)), str(folder / "workspace"), settings=changes, publish=publish)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
            return run_job(request)

    return run


@pytest.fixture(scope="session")
def two_nights(tmp_path_factory, run_stages):
    """Two runs of a series. The second has lost a source with its language, gained one, and has a later commit."""
    folder = tmp_path_factory.mktemp("nights")
    app = write_corpus(folder / "app")
    write_files(app, {"bare.py": 'class Shed:\n    def mow(self):\n        """TODO"""\n        return 1\n'})
    commit_all(app)
    function = "// Open{0} opens the {0} door.\nfunc Open{0}() {{ {0}.open() }}\n"
    files = {f"door_{n}.go": "package doors\n\n" + function.format(noun(500 + n)) for n in range(90)}
    first = run_stages(folder, [app, write_files(folder / "<i>tools", files)], train__steps=2)
    (app / "module_0.py").unlink()
    commit_all(app)
    return first, run_stages(folder, [app, write_corpus(folder / "extra", files=2, start=40)], train__steps=3)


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
