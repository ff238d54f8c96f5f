import pytest

from tests.api.client import Api, token_for


@pytest.fixture
def api(db):
    return Api(token_for("admin"))


@pytest.fixture(autouse=True)
def _pager(settings):
    settings.CHANNEL_URLS = {"pager": ["json://127.0.0.1:9/"]}
