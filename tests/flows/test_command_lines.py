"""How a command line is read. No job runs here."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from flows.cli.app import COMMANDS, parse
from flows.cli.main import main
from flows.cli.options import CorpusOptions, RunnerOptions, SettingsOptions, TrainingOptions
from flows.cli.output import table

COMMAND_NAMES = [command.__name__ for commands in COMMANDS.values() for command in commands]
RELEASED = Path(__file__).with_name("released_commands.txt").read_text().splitlines()


def command_of(line):
    # Drops a redirection, as in `she runs --csv > runs.csv`.
    program, *arguments = shlex.split(re.sub(r" [<>] .*", "", line))
    assert program == "she"
    return parse(arguments).command


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_each_help_has_an_example_that_parses(name, capsys):
    assert main([name, "--help"]) == 0
    page = capsys.readouterr().out
    examples = re.findall(r"^ +(she .*)", page, re.M)
    assert {command_of(example).func.__name__ for example in examples} == {name}
    assert "--quiet" in page and "--debug" in page


def test_help_has_no_colour_even_where_it_is_forced(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert main(["--help"]) == 0
    page = capsys.readouterr().out
    assert "\x1b" not in page and all(name in page for name in COMMAND_NAMES)


@pytest.mark.parametrize("line", [line for line in RELEASED if not line.startswith("#")])
def test_a_released_command_line_parses(line):
    word = line.split()[1]
    expected = {"--help": "help_print", "--version": "version_print"}.get(word, word)
    assert command_of(line).func.__name__ == expected


@pytest.mark.parametrize(
    ("line", "positional", "named"),
    [
        ("run --set=a=b --set c=d,e", (), {"settings": SettingsOptions(assignments=("a=b", "c=d,e"))}),
        ("run --runner-option=--key=value", (), {"runner": RunnerOptions(runner_options=("--key=value",))}),
        ("run --steps 3 a b --steps=4", ("a", "b"), {"training": TrainingOptions(steps=4)}),
        ("run https://example.invalid//a.zip 'b/*/' none", ("https://example.invalid//a.zip", "b/*/", "none"), {}),
        ("run --exclude '[1]' --exclude 'a b' c", ("c",), {"corpus": CorpusOptions(exclude=["[1]", "a b"])}),
        ("run --exclude-corpus s3://a/b", (), {"corpus": CorpusOptions(exclude_corpus=["s3://a/b"])}),
        ("preprocess --out s3://c s3://a b", (["s3://a", "b"],), {"out": "s3://c"}),
        ("describe -", ("-",), {}),
        ("describe -- --help", ("--help",), {}),
        ("evaluate --split valid champion", ("champion",), {"split": "valid"}),
        ("evaluate --run champion", ("champion",), {}),
        ("experiment heads --seeds 1,2 a", ("heads", "a"), {"seeds": (1, 2)}),
        ("runs --csv", (), {"csv": True}),
    ],
)
def test_values_arrive_as_they_were_typed(line, positional, named):
    command = command_of(f"she {line}")
    assert (command.args, command.keywords) == (positional, named)


def test_a_later_source_of_settings_wins(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text('preset = "best"\ntrain.steps = 9\nsearch.beam = 2\nmodel.heads = 2\n')
    settings = SettingsOptions(config=config, assignments=("search.beam=3", "train.minutes=1"))
    chosen = settings.resolve(TrainingOptions(minutes=5), CorpusOptions(language="go"))
    assert chosen.preset == "best"
    assert chosen.changes == {"model.heads": 2, "search.beam": 3, "train.minutes": 5, "data.language": "go"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Name a command"),
        ("trian", 'Did you mean "train"?'),
        ("run --minuets 3", "Did you mean --minutes?"),
        ("run --minutes", "--minutes requires"),
        ("run --minutes inf", "must be above 0"),
        ("run --minutes soon", "must be a number"),
        ("run --steps 1.5", "must be a whole number"),
        ("run --workers 0", "must be above 0"),
        ("run --from latest --warm-start", "--from, --warm-start"),
        ("schedule", "--cron, --interval"),
        ("schedule --cron x --interval 3", "--cron, --interval"),
        ("preprocess --out data", "SOURCES"),
        ("preprocess src", "--out"),
        ("experiment heads --seeds 1,x", "must be a whole number"),
        ("annotate . --write --check", "--write, --check"),
        ("evaluate --split all", '"train", "valid", "test"'),
        ("compare", "RUNS"),
    ],
)
def test_a_misused_command_gets_one_line_and_status_2(line, cause, capsys):
    assert main(line.split()) == 2
    output = capsys.readouterr()
    (message,) = output.err.splitlines()
    assert cause in message and message.endswith("--help`.")
    assert output.out == ""


def test_a_table_is_plain_text_that_is_never_cut():
    long_name = "[bold]:smile:" + "x" * 300
    lines = table([["name", "score", ""], [long_name, 1.234, None], ["b", 10, "champion"]]).splitlines()
    width = len(long_name)
    assert lines == [f"{'name':{width}}  score", f"{long_name}   1.23", f"{'b':{width}}     10  champion"]


@pytest.mark.skipif(not shutil.which("zsh"), reason="It needs zsh")
def test_zsh_completes_from_a_file_named_after_the_command(tmp_path, capsys):
    assert main(["completion", "zsh"]) == 0
    (tmp_path / "_she").write_text(capsys.readouterr().out)
    # The completion system works only in the line editor, so its functions are replaced by ones that print.
    program = "fpath=(.); autoload _she; compdef() { : }; _arguments() { print -l -- $@ }; _she"
    done = subprocess.run(["zsh", "-fc", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "--version" in done.stdout
