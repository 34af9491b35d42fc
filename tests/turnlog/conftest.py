import pytest

from stepwire.turnlog import schema
from stepwire.turnlog.database import Database
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.readers import Reader
from tests.support.postgres import database_url, postgres  # noqa: F401


@pytest.fixture
async def log(database_url):  # noqa: F811
    await schema.upgrade(database_url)
    database = Database(database_url)
    yield TurnLog(database, capture=True)
    await database.close()


@pytest.fixture
def admin():
    return Reader("acme", "ops")
