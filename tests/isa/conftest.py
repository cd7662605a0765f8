import pytest

from warpsmith.isa import has_tables
from warpsmith.targets import ARCHITECTURES


@pytest.fixture(params=[row for row in ARCHITECTURES.values() if has_tables(row)], ids=lambda row: row.name)
def architecture(request):
    return request.param
