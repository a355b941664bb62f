"""Turns Prefect's telemetry off, unless the user has set it. Import this module before Prefect."""

import os
import sys

from flows.server import PRIVACY

if "prefect" not in sys.modules:
    for name, value in PRIVACY.items():
        os.environ.setdefault(name, value)
