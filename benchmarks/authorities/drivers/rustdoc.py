"""rustdoc's JSON: the functions of each library crate, private and hidden ones too, with its default features.

rustdoc lists neither what `cfg` turns off, nor functions inside functions, nor tests and examples. So our pairs for
functions that it does not list are left out and counted. It is called without Cargo, so that no build script or
procedural macro can run, and therefore reads only crates that need no other. Warnings are its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path


def default_features(features: dict[str, list[str]]) -> set[str]:
    enabled = set()
    waiting = ["default"]
    while waiting:
        feature = waiting.pop()
        if feature in features and feature not in enabled:
            enabled.add(feature)
            waiting.extend(features[feature])
    return enabled


def report(library: Path, manifest: dict) -> None:
    edition = manifest["package"].get("edition", "2015")
    if not isinstance(edition, str):
        edition = tomllib.loads(Path("Cargo.toml").read_text())["workspace"]["package"]["edition"]
    command = ["rustdoc", str(library.resolve()), "--crate-type=lib", "--crate-name=project", f"--edition={edition}"]
    command += ["-Zunstable-options", "--output-format=json", "--error-format=json", "--cap-lints=warn"]
    command += ["--document-private-items", "--document-hidden-items", "--out-dir=."]
    command += [f'--cfg=feature="{feature}"' for feature in default_features(manifest.get("features", {}))]
    # JSON output is unstable, and this lets a stable toolchain write it.
    environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    # Away from the project, whose rust-toolchain.toml could name any program.
    with tempfile.TemporaryDirectory() as scratch:
        finished = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
        if finished.returncode:
            sys.exit(finished.stderr)
        crate = json.loads(Path(scratch, "project.json").read_text())
    for diagnostic in map(json.loads, finished.stderr.splitlines()):
        for span in diagnostic["spans"][:1]:
            print(json.dumps({"path": os.path.relpath(span["file_name"]), "warning": diagnostic["message"]}))
    for item in crate["index"].values():
        if "function" in item["inner"] and item["crate_id"] == 0 and item["span"]:
            function = {
                "path": os.path.relpath(item["span"]["filename"]),
                "line": item["span"]["begin"][0],
                "name": item["name"],
                "body": item["inner"]["function"]["has_body"],
                "comment": item["docs"] or "",
            }
            print(json.dumps(function))


if __name__ == "__main__":
    for manifest_path in sorted(Path().rglob("Cargo.toml")):
        manifest = tomllib.loads(manifest_path.read_text())
        library = manifest_path.parent / manifest.get("lib", {}).get("path", "src/lib.rs")
        if "package" in manifest and library.exists():
            report(library, manifest)
