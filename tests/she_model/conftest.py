import pytest

from tests.support import build, write_corpus


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return build(folder, write_corpus(folder / "source", files=80))
