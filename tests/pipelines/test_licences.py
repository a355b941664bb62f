import json
import shutil
from pathlib import Path

import pytest

from pipelines.licence_files import licence_in
from tests.support import build, python_function, write_corpus, write_files

APACHE = (Path(__file__).parents[2] / "LICENSE").read_text()
TAGGED = "SPDX-License-Identifier: MIT\n"


@pytest.mark.parametrize(
    ("files", "licence"),
    [
        ({"LICENSE": APACHE}, "Apache-2.0"),
        ({"COPYING.txt": "Ours is this one.\n" + APACHE}, "Apache-2.0"),
        ({"LICENSE": "木兰宽松许可证， 第2版"}, "MulanPSL-2.0"),
        ({"LICENSE": "Ask us first."}, "NOASSERTION"),
        ({"LICENSE-APACHE": APACHE, "LICENSE-MIT": TAGGED}, "Apache-2.0 AND MIT"),
        ({"LICENSE-MIT": TAGGED, "Cargo.toml": '[package]\nlicense = "MIT/Apache-2.0"'}, "MIT OR Apache-2.0"),
        ({"LICENSE": TAGGED, "package.json": '{"license": "ISC"}'}, "MIT"),
        ({"composer.json": '{"license": ["mit", "0BSD"]}'}, "MIT OR 0BSD"),
        ({"pyproject.toml": '[project]\nlicense = {text = "BSD-3-Clause"}'}, "BSD-3-Clause"),
        ({"a-1.dist-info/METADATA": "Name: a\nLicense-Expression: Zlib\n"}, "Zlib"),
        ({"package.json": "[", "pyproject.toml": "project = 1", "license.py": TAGGED}, None),
    ],
)
def test_a_folder_s_licence(tmp_path, files, licence):
    assert licence_in(write_files(tmp_path, files)) == licence


def test_a_linked_licence_is_not_read(tmp_path):
    write_files(tmp_path, {"outside": TAGGED, "shop/a.py": ""})
    (tmp_path / "shop/LICENSE").symlink_to(tmp_path / "outside")
    assert licence_in(tmp_path / "shop") is None


def test_licences_reach_the_manifest_and_the_card(tmp_path):
    folder = write_files(write_corpus(tmp_path / "shop/src", files=2).parent, {"LICENSE": APACHE})
    write_files(write_corpus(tmp_path / "packed/till-1.0", files=2, start=2), {"LICENCE.md": TAGGED})
    archive = shutil.make_archive(tmp_path / "till", "gztar", tmp_path / "packed")
    dataset = build(tmp_path, folder, archive, write_corpus(tmp_path / "silent", files=2, start=4))
    assert dataset.manifest["licences"] == {"shop": "Apache-2.0", "till": "MIT"}
    assert "| MIT | 1 | till |" in (dataset.path / "README.md").read_text()


def test_a_table_states_each_repository_s_licence(tmp_path):
    rows = [
        {"code": python_function(n), "language": "python", "repo": f"shop/r{n % 2}", "license": ["mit", "isc"][n % 2]}
        for n in range(8)
    ]
    write_files(tmp_path, {"rows.jsonl": "\n".join(map(json.dumps, rows))})
    assert build(tmp_path, tmp_path / "rows.jsonl").manifest["licences"] == {"shop/r0": "MIT", "shop/r1": "ISC"}
