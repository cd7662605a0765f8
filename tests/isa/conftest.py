import pytest

from warpsmith.targets import ARCHITECTURES


@pytest.fixture(params=ARCHITECTURES.values(), ids=lambda row: row.name)
def architecture(request):
    return request.param
