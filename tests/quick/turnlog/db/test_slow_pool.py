import pytest
from sqlalchemy import exc
from sqlalchemy.ext.asyncio import create_async_engine

from stepwire.turnlog.db.faults import Trouble, outage_of


async def test_a_pool_with_no_free_connection_is_a_slow_database(tmp_path):
    url = f"sqlite+aiosqlite:///{tmp_path}/log.db"
    engine = create_async_engine(url, pool_size=1, max_overflow=0, pool_timeout=0)
    async with engine.connect():
        with pytest.raises(exc.TimeoutError) as raised:
            await engine.connect()
    await engine.dispose()
    outage = outage_of(raised.value)
    assert (outage.trouble, outage.status) == (Trouble.SLOW, 503)
