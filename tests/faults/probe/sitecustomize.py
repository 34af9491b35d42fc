"""On PYTHONPATH, this has a service write what it holds to ./holdings.json at each SIGUSR2."""

import asyncio
import gc
import json
import signal
import sys
from pathlib import Path


def report(*_):
    # It is bounded, and a short run would not fill it.
    sys.modules["stepwire.protocol.ids"].message_id.cache_clear()
    gc.collect()
    held = {"tasks": len(asyncio.all_tasks()), "blocks": sys.getallocatedblocks()}
    Path("holdings.new").write_text(json.dumps(held))
    Path("holdings.new").rename("holdings.json")


signal.signal(signal.SIGUSR2, report)
