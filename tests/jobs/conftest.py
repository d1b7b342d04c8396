"""The fixtures of the black-box tests."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import BACKENDS, Lab  # noqa: E402


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param
