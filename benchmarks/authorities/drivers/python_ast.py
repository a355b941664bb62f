"""Python's `ast`: every `def`, with what `ast.get_docstring` says. Warnings are those of the parser."""

import ast
import json
import sys
import warnings
from pathlib import Path


def report(path: str) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            module = ast.parse(Path(path).read_bytes())
        except (SyntaxError, ValueError) as error:
            print(json.dumps({"path": path, "warning": error.args[0]}))
            print(json.dumps({"path": path, "unseen": [1, sys.maxsize]}))
            return
    for warning in caught:
        print(json.dumps({"path": path, "warning": str(warning.message)}))
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            comment = ast.get_docstring(node) or ""
            print(json.dumps({"path": path, "line": node.lineno, "name": node.name, "body": True, "comment": comment}))


if __name__ == "__main__":
    for path in sys.stdin.read().splitlines():
        report(path)
