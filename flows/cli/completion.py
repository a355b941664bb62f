"""The words that a shell offers for an option's value. It asks when Tab is pressed, and only then is a table loaded."""


def presets(_context: object) -> list[str]:
    from schemas.presets import PRESETS

    return list(PRESETS)


def settings(_context: object) -> list[str]:
    from schemas.settings import FIELDS

    return list(FIELDS)


def models(_context: object) -> list[str]:
    from schemas.settings import FIELDS

    return list(FIELDS["model.name"].choices)


def languages(_context: object) -> list[str]:
    from pipelines.languages.catalogue import LANGUAGES

    return list(LANGUAGES)


def experiments(_context: object) -> list[str]:
    from flows.experiments.catalogue import EXPERIMENTS

    return list(EXPERIMENTS)


def run_aliases(_context: object) -> list[str]:
    from flows.jobs.storage.series import RUN_ALIASES
    from flows.jobs.storage.shipped import shipped_models

    return [*RUN_ALIASES, *shipped_models()]


def runners(_context: object) -> list[str]:
    return ["FnApiRunner", "DaskRunner"]
