"""A job that runs unattended: its file, its journal, its gate and its duties."""

PROJECT_FILE = "she.toml"
