import pytest

from support import records


@pytest.fixture
def base(tmp_path):
    return records.template(tmp_path / "template")
