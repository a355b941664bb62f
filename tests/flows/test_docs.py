import re
import subprocess
import sys

from tests.support import write_corpus


def test_the_python_examples_run(tmp_path, request):
    examples = re.findall(r"```python\n(.*?)```", (request.config.rootpath / "docs/python.md").read_text(), re.S)
    write_corpus(tmp_path / "src")
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(examples)],
        cwd=tmp_path,
        env={"PATH": "", "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (page,) = tmp_path.glob("she-workspace/runs/*/report.html")
    assert done.stdout.count(str(page)) == 2
