"""Writes the table of settings: `python docs/settings.py > docs/settings.md`."""

import json

from schemas.presets import PRESETS
from schemas.settings import FIELDS


def shown(key, preset):
    if key == "train.fitted":
        return "those marked" if preset.train.fitted else "[]"
    return "[fitted](training.md#fitted-settings)" if key in preset.train.fitted else json.dumps(preset.flat()[key])


print("""# Settings

A run starts from a preset. `--config FILE` changes it, then `--set key=value`, then options such as `--minutes`.
An unknown setting is an error. A run's `config.toml` holds all of its settings, and is a valid `--config` file.

```toml
preset = "quick"

[search]
beam = 2
```

`python docs/settings.py` writes this table from the code.
""")
print(f"| Setting | {' | '.join(f'`{name}`' for name in PRESETS)} | Meaning |")
print("|---" * (len(PRESETS) + 2) + "|")
for key, field in FIELDS.items():
    values = " | ".join(shown(key, preset) for preset in PRESETS.values())
    choices = f" One of: {', '.join(field.choices)}." if field.choices else ""
    print(f"| `{key}` | {values} | {field.doc}{choices} |")
