"""Pretrained models, from the search to the commands. Nothing here reaches the Hub."""

import hashlib
import http.server
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import safetensors.torch
import torch
from huggingface_hub import constants

from flows.cli.app import parse
from flows.jobs.workspace import Workspace
from schemas.presets import settings_of
from schemas.settings import SearchSettings
from she_model.families.hub.model import HubModel
from she_model.families.hub.prompts import PROMPT, summary_tokens
from she_model.families.hub.search import HubSearch, first_sentence
from she_model.training import planning
from tests.support import SHE, build, python_function, she, wait_for, write_corpus, write_files
from tests.tiny_pretrained import save_pretrained

SMALL = ["--set=hardware.device=cpu", "--set=search.max_words=8", "--set=train.max_words=8"]
SMALL += ["--set=model.lora_rank=4", "--set=train.learning_rate=0.02"]
COMMIT = "1" * 40


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {kind: save_pretrained(tmp_path_factory.mktemp(kind), kind) for kind in ("llama", "gpt2", "t5")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    return build(folder, write_corpus(folder / "source")).path


def loaded(folder):
    return HubModel.named(settings_of("quick", {"model.name": str(folder)}).model)


def prompted(model, codes):
    return model.inputs(pa.record_batch({"code": codes, "class_name": [""] * len(codes)}))


def weights_of(record):
    return safetensors.torch.load_file(f"{record['path']}/model/model.safetensors")


def distributions_alone(model, prompt, tokens):
    """The log-probabilities at each step of an answer, without a batch, padding or a cache."""
    if model.network.is_encoder_decoder:
        output = model.network.transformer(input_ids=torch.tensor([prompt]), labels=torch.tensor([tokens]))
    else:
        output = model.network.transformer(input_ids=torch.tensor([prompt + tokens[:-1]]))
    return output.logits[0, -len(tokens) :].log_softmax(-1)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
@torch.no_grad()
def test_the_search_has_the_probabilities_of_each_row_alone(models, kind, beam, monkeypatch):
    model = loaded(models[kind])
    rows = prompted(model, [python_function(number) * (1 + number % 3) for number in range(6)])
    search = HubSearch(model.network, model.inputs, torch.device("cpu"))
    search._ends = list(range(0, 400, 4))  # So that hypotheses end at different steps.
    describe = search._candidate
    monkeypatch.setattr(search, "_candidate", lambda ended: (list(ended.tokens), describe(ended)))
    found = search(rows, SearchSettings(beam=beam, max_words=6, no_repeat=1))
    lengths = {len(tokens) for group in found for tokens, _ in group}
    assert max(lengths) <= summary_tokens(6)
    assert len(lengths) > 1 or (kind, beam) == ("t5", 1)  # The random T5 has one favourite answer.
    for prompt, group in zip(rows[PROMPT].to_pylist(), found, strict=True):
        assert len({tuple(tokens) for tokens, _ in group}) == beam
        for tokens, candidate in group:
            assert len(set(tokens)) == len(tokens)
            distributions = distributions_alone(model, prompt, tokens)
            chosen = distributions[range(len(tokens)), tokens]
            entropy = torch.distributions.Categorical(logits=distributions).entropy().mean()
            expected = torch.stack([chosen.mean(), chosen.min(), chosen.sum(), entropy]).tolist()
            assert candidate.confidence_features == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["llama", "t5"])
@torch.no_grad()
def test_the_loss_is_that_of_the_summaries_alone(models, kind):
    model = loaded(models[kind])
    summaries = ["Forget it.", "Return the name of this record."]
    rows = prompted(model, [python_function(0) * 2, python_function(1)]).append_column("summary", pa.array(summaries))
    expected = 0
    for prompt, summary in zip(rows[PROMPT].to_pylist(), summaries, strict=True):
        tokens = model.inputs.answer(summary, 20)
        expected -= distributions_alone(model, prompt, tokens)[range(len(tokens)), tokens].sum()
    torch.testing.assert_close(model.loss(model.collate(rows, 20)), expected, rtol=1e-4, atol=0)


def test_special_tokens_in_code_are_only_text(models):
    model = loaded(models["llama"])
    plain, marked = prompted(model, ["x", "x = '</s><turn>'"])[PROMPT].to_pylist()
    assert [token for token in marked if token < 3] == [token for token in plain if token < 3] == [2, 1, 2, 1, 2]


def test_an_answer_ends_with_its_first_sentence():
    assert first_sentence("\n Adds a unit, e.g. Metre. It is fast.") == "Adds a unit, e.g. Metre."
    assert first_sentence("Adds\x1b one\nand more") == "Adds one"


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_model_is_scored_tuned_exported_and_used(models, kind, data, cli, tmp_path):
    model = ["--model", models[kind]]
    cli("train", data, *model, *SMALL, "--as-is", "--evaluate")
    cli("train", data, *model, *SMALL, "--steps=20", "--evaluate")
    as_is, tuned = Workspace(tmp_path / "she-workspace").runs()
    assert as_is.training()["steps"] == 0
    curve = tuned.training()["curve"]
    assert curve[-1]["loss"] < curve[0]["loss"]
    for page in (tuned.path / "report.md", tuned.path / "report.html"):
        assert "Perhaps too high" in page.read_text() and "it may have read these functions" in page.read_text()

    write_files(tmp_path, {"new.py": "def clear_cart(self):\n    self.cart.clear()\n"})
    for run in (as_is, tuned):
        cli("export", run.id, "--out=export")
        assert "pretraining is unknown" in (tmp_path / "export/README.md").read_text()
        (described,) = cli("describe", "new.py", "--run=export", "--json")
        assert [described] == cli("describe", "new.py", "--run", run.id, "--json")
    (comment,) = cli("annotate", "new.py", "--run=export", "--min-confidence=0", "--json")
    assert comment["summary"] == described["summary"] != ""

    child = cli("train", data, "--from=export", *SMALL, "--steps=1", "--set=train.learning_rate=0", "--json")
    assert all("lora" in name for name in weights_of(child))
    torch.testing.assert_close(weights_of(child), weights_of({"path": tuned.path}), rtol=0, atol=0)


def test_a_killed_training_ends_with_the_weights_of_an_undisturbed_one(models, data, cli, tmp_path):
    command = ["train", str(data), f"--model={models['llama']}", *SMALL, "--steps=72", "--json"]
    with subprocess.Popen([SHE, *command]) as process:
        wait_for(lambda: process.poll() is not None or list(tmp_path.glob("she-workspace/runs/*/**/*-previous*")))
        process.kill()
    (killed,) = Workspace(tmp_path / "she-workspace").runs()
    assert not killed.is_trained
    resumed = cli(*command)
    assert resumed["run_id"] == killed.id
    torch.testing.assert_close(weights_of(resumed), weights_of(cli(*command, "--workspace=calm")), rtol=0, atol=0)


def test_planning_times_a_slow_step_once(models, data, cli, monkeypatch):
    timed = []
    monkeypatch.setattr(planning, "_timed_step", lambda _, batch: timed.append(batch) or 20.0)
    record = cli("train", data, "--model", models["gpt2"], *SMALL, "--minutes=3", "--json")
    assert len(timed) == 1
    assert 4 <= record["steps"] <= 12


def test_pickled_weights_are_refused(models, data, cli, tmp_path):
    folder = shutil.copytree(models["llama"], tmp_path / "pickled")
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "lacks weights in safetensors" in cli("train", data, "--model", folder, status=1)


def test_remote_code_is_refused(models, data, cli, tmp_path):
    folder = shutil.copytree(models["llama"], tmp_path / "custom")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    write_files(folder, {"config.json": json.dumps(config), "own.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    assert "needs code of its own" in cli("train", data, "--model", folder, status=1)
    assert not (tmp_path / "ran").exists()


def test_describing_takes_a_run_and_not_a_name_on_the_hub(cli):
    assert "--model hf:owner/tiny --as-is" in cli("describe", __file__, "--run=hf:owner/tiny", status=1)


def test_a_missing_extra_gets_one_line(models, data, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    (line,) = cli("train", data, "--model", models["t5"], status=1).splitlines()
    assert "pip install '.[hub]'" in line


def test_the_manuals_commands_parse():
    """They would download, so they are not run with the rest of the manual."""
    lines = re.findall(r"^she (.*)", (Path(__file__).parents[2] / "docs/hub.md").read_text(), re.M)
    assert {parse(line.split()).command.func.__name__ for line in lines} == {"run", "train", "download"}


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one folder as every repository."""

    def __init__(self, *arguments, folder):
        self.folder = folder
        super().__init__(*arguments)

    def do_GET(self):
        if "/tree/" in self.path:
            files = [
                {"type": "file", "path": each.name, "size": each.stat().st_size, "oid": "0"}
                for each in self.folder.iterdir()
            ]
            body = json.dumps(files).encode()
        else:
            body = (self.folder / self.path.rpartition("/")[2]).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def test_a_stored_model_gets_its_pretrained_one_only_when_asked(models, data, cli, serve, tmp_path):
    cli("train", data, "--model", models["llama"], *SMALL, "--steps=1")
    cli("export", "latest", "--out=export")
    config = json.loads((tmp_path / "export/config.json").read_text())
    config["model"] |= {"name": "hf:owner/tiny", "revision": COMMIT}
    write_files(tmp_path, {"export/config.json": json.dumps(config), "new.py": python_function(1)})
    for command in (["describe", "new.py", "--run=export"], ["train", data, "--from=export"]):
        assert f"she download hf:owner/tiny --revision {COMMIT}" in cli(*command, status=1)

    served = write_files(shutil.copytree(models["llama"], tmp_path / "served"), {"own.py": "", "pytorch_model.bin": ""})
    env = {"HF_ENDPOINT": f"http://{serve(Hub, folder=served)}", "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    she("download", "export", cwd=tmp_path, env=env)
    fetched = {file.name for file in tmp_path.glob(f"cache/*/snapshots/{COMMIT}/*")}
    assert fetched == {file.name for file in models["llama"].iterdir()}
    described = cli("describe", "new.py", "--run=export")
    assert described == cli("describe", "new.py", "--run=latest")
