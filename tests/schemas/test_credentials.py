import os

import pytest

from schemas.io.credentials import hide, reveal, scrub


@pytest.mark.parametrize("scheme", ["abfs", "abfss", "az", "wasbs", "oci", "git+ssh"])
def test_a_container_or_a_login_is_part_of_the_address_but_a_password_is_not(scheme):
    url = f"{scheme}://container@account.example.invalid/code"
    assert hide(url) == url
    assert scrub(f"No container at {url}") == f"No container at {url}"
    assert hide(url.replace("@", ":s3cret@")) == f"{scheme}://account.example.invalid/code"


def test_hidden_credentials_are_not_in_the_environment():
    url = "https://reader:s3cret@example.invalid/code.zip?signature=s3cret"
    assert reveal(hide(url)) == url
    assert not [name for name, value in os.environ.items() if "s3cret@" in value]
