"""Gathers the source code that the base model is trained on.

    python benchmarks/base_corpus.py CORPUS [--downloads FOLDER]

It needs Debian 12 with `deb-src` among apt's sources, npm, and SHE with its extras. Archives are unpacked, and nothing
in them is installed or run. Each package gets a folder with its licence, and CORPUS/packages.csv lists them all.

The code goes to CORPUS/train, which docs/base.md preprocesses as one source, so that its splits are made by file and no
language loses its few packages to `valid` and `test`. The JDK and Python's standard library are left out, and so are
the projects that the model is tuned and judged on.
"""

import argparse
import csv
import importlib.metadata
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

SUFFIXES = {
    "c": (".c", ".h"),
    "cpp": (".cpp", ".cc", ".h"),
    "csharp": (".cs",),
    "go": (".go",),
    "java": (".java",),
    "javascript": (".js",),
    "kotlin": (".kt",),
    "php": (".php",),
    "python": (".py",),
    "ruby": (".rb",),
    "rust": (".rs",),
    "scala": (".scala",),
    "typescript": (".ts",),
}
# A test's comment tells a scenario, and vendored code has a licence of its own.
ALWAYS_DROPPED = (
    "[Tt]est/ [Tt]ests/ testing/ testdata/ testData/ testcases/ unittests/ benches/ benchmarks/ examples/ samples/ "
    "*_test.* *.test.* *.spec.* test_*.py conftest.py tests.rs *.d.ts "
    "vendor/ _vendor/ vendored/ third_party/ third-party/ thirdparty/"
)
# A file without its language's mark has no documented function, and parsing it would only take time.
DOC_MARKS = {"csharp": b"<summary>", "java": b"/**", "kotlin": b"/**", "php": b"/**", "rust": b"///", "scala": b"/**"}
# Files with these teach a tag, or the sentences of JAXB's code generator.
POOR_MARKS = (b"<devdoc>", b"@XmlAccessorType")


@cache
def patterns(text: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(text.split())


@dataclass(frozen=True)
class Package:
    """`keep` and `drop` are patterns in the syntax of `.gitignore`, with spaces between them."""

    name: str
    version: str
    language: str
    licence: str
    # Relative to the archive's top folder.
    licence_file: str = "LICENSE"
    keep: str = "*"
    drop: str = ""

    @property
    def folder_name(self) -> str:
        return self.name.removeprefix("@").replace("/", "-")

    def selects(self, path: PurePosixPath) -> bool:
        if path.suffix not in SUFFIXES[self.language]:
            return False
        return patterns(self.keep).match_file(path) and not patterns(f"{ALWAYS_DROPPED} {self.drop}").match_file(path)


DEBIAN = [
    Package("libspring-java", "4.3.30-2", "java", "Apache-2.0", "src/dist/license.txt", drop="asm/ cglib/"),
    Package("tomcat10", "10.1.60-1~deb12u1", "java", "Apache-2.0", keep="/java/"),
    Package("libapache-poi-java", "4.0.1-4", "java", "Apache-2.0", "legal/LICENSE", "/src/", "*AbstractType.java"),
    Package("guava-libraries", "31.1-1", "java", "Apache-2.0", "COPYING", "/guava/src/"),
    Package("derby", "10.14.2.0-2", "java", "Apache-2.0", keep="/java/", drop="demo/"),
    Package("lucene8", "8.8.1-4", "java", "Apache-2.0", "LICENSE.txt"),
    Package("batik", "1.16+dfsg-1+deb12u1", "java", "Apache-2.0"),
    Package("openjpa", "2.4.2-8", "java", "Apache-2.0", drop="openjpa-examples/"),
    Package("commons-math3", "3.6.1-3", "java", "Apache-2.0", "LICENSE.txt"),
    Package("ant", "1.10.13-1", "java", "Apache-2.0", keep="/src/main/"),
    Package("scala", "2.11.12-5", "scala", "BSD-3-Clause", "doc/LICENSE.md", "/src/"),
    Package("golang-1.19", "1.19.8-2", "go", "BSD-3-Clause", keep="/src/"),
    Package(
        "kubernetes",
        "1.20.5+really1.20.2-1.1+deb12u1",
        "go",
        "Apache-2.0",
        keep="/cmd/ /pkg/ /plugin/ /staging/",
        drop="fake/ zz_*",
    ),
    Package("docker.io", "20.10.24+dfsg1-1+deb12u2", "go", "Apache-2.0", "engine/LICENSE"),
    Package("node-typescript", "4.8.4+ds1-2", "typescript", "Apache-2.0", "LICENSE.txt", "/src/", "testRunner/"),
    Package("symfony", "5.4.53+dfsg-0+deb12u1", "php", "MIT", keep="/src/"),
    Package("php-laravel-framework", "8.83.26+dfsg-2", "php", "MIT", "LICENSE.md", "/src/"),
    Package("rails", "2:6.1.7.10+dfsg-1~deb12u4", "ruby", "MIT", "MIT-LICENSE", "/*/lib/"),
    Package("puppet-agent", "7.23.0-1+deb12u1", "ruby", "Apache-2.0", keep="/lib/"),
    Package("ruby3.1", "3.1.7+really3.1.2-0+deb12u1", "ruby", "BSD-2-Clause OR Ruby", "COPYING", "/lib/"),
    Package(
        "rustc",
        "1.63.0+dfsg1-2",
        "rust",
        "MIT OR Apache-2.0",
        "COPYRIGHT",
        "/compiler/ /library/ /src/",
        "stdarch/ /src/doc/",
    ),
    Package("cargo", "0.66.0+ds1-1", "rust", "MIT OR Apache-2.0", "LICENSE-MIT", "/src/ /crates/"),
    Package("golang-golang-x-tools", "1:0.5.0+ds-1", "go", "BSD-3-Clause"),
    Package("etcd", "3.4.23-4", "go", "Apache-2.0"),
    Package(
        "mono",
        "6.8.0.105+dfsg-3.3+deb12u1",
        "csharp",
        "MIT",
        keep="/external/corefx/src/ /external/corert/src/ /mcs/class/referencesource/",
    ),
    Package("dnlib", "2.1-3", "csharp", "MIT", "LICENSE.txt", "/src/"),
    Package(
        "llvm-toolchain-15",
        "1:15.0.6-4",
        "cpp",
        "Apache-2.0 WITH LLVM-exception",
        "llvm/LICENSE.TXT",
        "/llvm/include/ /llvm/lib/ /clang/include/ /mlir/",
        "/llvm/lib/Target/",
    ),
    Package(
        "rocksdb",
        "7.8.3-2",
        "cpp",
        "Apache-2.0 OR GPL-2.0-only",
        "LICENSE.Apache",
        drop="/java/ range_tree/ db_stress_tool/",
    ),
    Package("abseil", "20220623.1-1+deb12u2", "cpp", "Apache-2.0"),
    Package("postgresql-15", "15.20-0+deb12u1", "c", "PostgreSQL", "COPYRIGHT", "/src/ /contrib/", "snowball/"),
    Package("subversion", "1.14.2-4+deb12u1", "c", "Apache-2.0", keep="/subversion/", drop="lz4/ utf8proc/"),
    Package("apache2", "2.4.72-1~deb12u1", "c", "Apache-2.0"),
    Package("kotlin", "1.3.31+ds1-1", "kotlin", "Apache-2.0", "license/LICENSE.txt"),
    Package("kotlinx-coroutines", "1.0.1-2", "kotlin", "Apache-2.0", "LICENSE.txt"),
]
NPM = [
    Package("google-closure-library", "20230802.0.0", "javascript", "Apache-2.0", keep="/closure/goog/"),
    Package("@cesium/engine", "24.0.0", "javascript", "Apache-2.0", "LICENSE.md", "/Source/", "ThirdParty/"),
    Package("@babylonjs/core", "9.37.1", "javascript", "Apache-2.0", "license.md"),
    Package("phaser", "4.3.0", "javascript", "MIT", "LICENSE.md", "/src/"),
    Package("playcanvas", "2.24.3", "javascript", "MIT", keep="/build/playcanvas.dbg/src/"),
    Package("three", "0.188.0", "javascript", "MIT", keep="/src/"),
    Package("ol", "10.11.0", "javascript", "BSD-2-Clause", "LICENSE.md", drop="/dist/"),
    Package("@fluidframework/tree", "3.1.0", "typescript", "MIT", keep="/src/"),
]
# These are copied from the environment, at the versions that it has.
INSTALLED = {
    "Apache-2.0": "absl-py accelerate apache-beam asyncpg boto3 botocore cyclopts datasets docker grpcio "
    "huggingface_hub moto nltk opentelemetry-api peft prefect proto-plus pyarrow pymongo requests s3transfer "
    "tensorboard transformers",
    "Apache-2.0 AND MIT": "aiohttp",
    "Apache-2.0 OR BSD-2-Clause": "packaging",
    "BSD-2-Clause": "apprise pygments",
    "BSD-3-Clause": "dask dill distributed fsspec httpx jinja2 markdown mpmath networkx numpy oauthlib pandas protobuf "
    "psutil pycparser scipy sympy toolz torch websockets werkzeug click",
    "ISC": "dnspython griffelib",
    "MIT": "anyio h2 httplib2 jsonschema mako markdown-it-py mypy pendulum pydantic pyparsing pytest redis sqlalchemy "
    "tomlkit urllib3",
    "MIT-CMU": "pillow",
}
INSTALLED_DROPPED = "externals/ _migrations/ clients/ typeshed/"


def download(command: list[str], folder: Path, pattern: str) -> Path:
    """Runs a package client in `folder`, unless an earlier call left the archive there."""
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            unfinished = Path(scratch, folder.name)
            unfinished.mkdir()
            if subprocess.run(command, cwd=unfinished).returncode:
                sys.exit(f"`{' '.join(command)}` failed. If that version is gone, pin the current one.")
            unfinished.rename(folder)
    (archive,) = folder.glob(pattern)
    return archive


def debian_archive(package: Package, downloads: Path) -> Path:
    command = ["apt-get", "source", "--download-only", "--only-source", f"{package.name}={package.version}"]
    # The authors' own archive, without Debian's patches or the signature beside it.
    return download(command, downloads / package.folder_name, "*.orig.tar.*[z2]")


def npm_archive(package: Package, downloads: Path) -> Path:
    command = ["npm", "pack", "--ignore-scripts", "--silent", f"{package.name}@{package.version}"]
    return download(command, downloads / package.folder_name, "*.tgz")


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def is_worth_reading(content: bytes, language: str) -> bool:
    return DOC_MARKS.get(language, b"") in content and not any(mark in content for mark in POOR_MARKS)


def unpack(package: Package, archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as members:
        for member in members:
            path = PurePosixPath(*PurePosixPath(member.name).parts[1:])
            if not member.isfile() or ".." in path.parts:
                continue
            if str(path) == package.licence_file:
                write(folder / "LICENSE", members.extractfile(member).read())
            elif package.selects(path):
                content = members.extractfile(member).read()
                if is_worth_reading(content, package.language):
                    write(folder / path, content)
    if not (folder / "LICENSE").exists():
        sys.exit(f"{archive} has no {package.licence_file}. Check its licence, and name the file that holds it.")


def installed_packages() -> Iterator[Package]:
    for licence, names in INSTALLED.items():
        for name in names.split():
            yield Package(name, importlib.metadata.version(name), "python", licence, drop=INSTALLED_DROPPED)


def copy_installed(package: Package, folder: Path) -> None:
    for file in importlib.metadata.files(package.name) or []:
        if file.parts[0].endswith(".dist-info"):
            if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE")):
                write(folder.joinpath(*file.parts[1:]), file.read_binary())
        elif ".." not in file.parts and package.selects(file):
            write(folder / file, file.read_binary())


def write_table(path: Path, origins: dict[str, list[Package]]) -> None:
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["name", "version", "language", "licence", "origin"])
        for origin, packages in origins.items():
            for package in packages:
                table.writerow([package.name, package.version, package.language, package.licence, origin])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a folder; the packages that it holds already are passed over")
    parser.add_argument("--downloads", type=Path, help="where archives are kept (default: CORPUS/downloads)")
    arguments = parser.parse_args()
    downloads = arguments.downloads or arguments.corpus / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    arguments.corpus.mkdir(parents=True, exist_ok=True)

    origins = {"Debian": DEBIAN, "npm": NPM, "PyPI": list(installed_packages())}
    for origin, packages in origins.items():
        for package in packages:
            folder = arguments.corpus / "train" / package.folder_name
            if folder.exists():
                continue
            print(package.name, package.version, file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=arguments.corpus) as scratch:
                unfinished = Path(scratch, folder.name)
                if origin == "Debian":
                    unpack(package, debian_archive(package, downloads), unfinished)
                elif origin == "npm":
                    unpack(package, npm_archive(package, downloads), unfinished)
                else:
                    copy_installed(package, unfinished)
                folder.parent.mkdir(exist_ok=True)
                unfinished.rename(folder)
    write_table(arguments.corpus / "packages.csv", origins)


if __name__ == "__main__":
    main()
