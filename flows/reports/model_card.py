"""An exported model's README.md, with the metadata that the Hugging Face Hub reads."""

import json
from typing import TYPE_CHECKING

from flows.reports.wording import CONFIDENCE, PRETRAINING_OVERLAP
from schemas.hub_names import HUB_PREFIX, folder_named, is_hub_name
from schemas.io.markdown import table, text
from schemas.runs import Metrics, RunRecord, TrainingRecord
from schemas.settings import ModelSettings

if TYPE_CHECKING:
    from she_model.inference.profile import InferenceProfile

_USE = """```sh
she describe PATH... --run FOLDER
she annotate PATH... --run FOLDER
```

```python
from flows.describing.describer import Describer

print(Describer.load("FOLDER").describe(source_text, "{language}"))
```"""
_WITH_TRAINING_TEXT = (
    "**This folder holds training text**: the summaries of training functions, and the words of their code."
)
_WITHOUT_TRAINING_TEXT = (
    "This folder holds no training functions or summaries, at most lists of their frequent words. "
    "It has hashes of them, which tell whether a given function was trained on."
)
_LIMITS = (
    f"Summaries are short, and often vague or wrong. {CONFIDENCE}, and not on this model's corpus. SHE's "
    "docs/comments.md says how far it holds. Read a comment before you adopt it. The weights can repeat phrases of the "
    "training summaries, whose licences may apply to them."
)


def _front_matter(record: RunRecord, model: ModelSettings, metrics: Metrics | None, languages: list[str]) -> str:
    fields: dict[str, object] = {
        "library_name": "she",
        "pipeline_tag": "summarization",
        "language": ["code"],
        "tags": ["code-summarization", *languages],
    }
    if is_hub_name(model.name) and not folder_named(model.name):
        fields["base_model"] = model.name.removeprefix(HUB_PREFIX)
    if metrics:
        scores = metrics["systems"][metrics["model"]]
        result = {
            "task": {"type": "summarization"},
            "dataset": {"type": record["series"], "name": record["series"], "split": metrics["split"]},
            "metrics": [
                {"type": name, "name": metrics["labels"][name], "value": round(scores[name], 2)} for name in scores
            ],
        }
        fields["model-index"] = [{"name": record["series"], "results": [result]}]
    # JSON is YAML too.
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in fields.items()), "---"])


def _scores_table(metrics: Metrics) -> str:
    rows = []
    for metric, label in metrics["labels"].items():
        cells = [f"{scores[metric]:.2f}" for scores in metrics["systems"].values()]
        rows.append([label, *cells])
    # A pretrained model's name may be a folder of this machine.
    systems = [system.rpartition("/")[2] for system in metrics["systems"]]
    return table([f"{metrics['rows']:,} test rows", *systems], rows)


def _credits(record: RunRecord) -> list[str]:
    """The licences that the repositories state, and the model that the training began from."""
    sections = []
    licences = record["dataset"].get("licences")
    if licences:
        sections.append(table(["Repository", "Licence"], [list(each) for each in licences.items()]))
    if "parent_model" in record:
        sections.append(f"It began from {text(record['parent_model']['name'])}, whose card credits further sources.")
    elif record.get("fine_tunes"):
        sections.append("It descends from another model, whose card credits further sources.")
    return sections


def _pretrained_model(model: ModelSettings) -> list[str]:
    """The section on the pretrained model, if there is one."""
    if not is_hub_name(model.name):
        return []
    contents = f"a LoRA adapter of rank {model.lora_rank}" if model.lora_rank else "no weights, but a calibration"
    how = "Its folder must be at that path." if folder_named(model.name) else "`she download FOLDER` fetches it."
    return [
        "## Pretrained model",
        f"This folder holds {contents} for {text(model.name)}, at revision {text(model.revision)}. It needs SHE's "
        f"extra `hub`, and that model, which has a licence of its own. {how}",
        PRETRAINING_OVERLAP,
    ]


def model_card(
    record: RunRecord,
    model: ModelSettings,
    training: TrainingRecord,
    metrics: Metrics | None,
    usage: "InferenceProfile",
    has_index: bool,
) -> str:
    """`metrics` are left out unless they are those of the model as it is exported."""
    dataset = record["dataset"]
    learning = "SHE did not train it."
    if training["steps"]:
        learning = (
            f"It learnt from {dataset['splits']['train']['rows']:,} documented functions, "
            f"in {training['steps']:,} steps on {training['hardware']}."
        )
    sections = [
        _front_matter(record, model, metrics, usage.languages),
        f"# {text(record['series'])}",
        f"A SHE model of {training['parameters'] / 1e6:.1f}M parameters that writes one-sentence summaries of "
        f"functions in {', '.join(usage.languages)}. {learning} It is run {record['id']} of SHE "
        f"{record['versions']['she']}.",
        "## Use",
        "With SHE installed, and this folder as `FOLDER`:",
        _USE.format(language=usage.languages[0]),
        *_pretrained_model(model),
        "## Scores",
    ]
    if usage.validation_rouge_l is not None:
        sections.append(f"ROUGE-L is {usage.validation_rouge_l:.1f} on {usage.validation_rows:,} validation rows.")
    if metrics:
        sections += [
            _scores_table(metrics),
            "`name` is the function's name in words, and `nearest` the summary of the most similar training function.",
        ]
    else:
        sections.append("The model has not been scored on test rows in this form.")
    sections += [
        "## Training data",
        _WITH_TRAINING_TEXT if has_index else _WITHOUT_TRAINING_TEXT,
        table(["Source", "Revision"], [[each["source"], each["revision"] or ""] for each in dataset["sources"]]),
        *_credits(record),
        "## Limits",
        _LIMITS,
    ]
    return "\n\n".join(sections) + "\n"
