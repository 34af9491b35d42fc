"""luacheck finds nothing in any Lua file, once that is joined with what it includes."""

import re
import subprocess
from importlib.resources import files
from pathlib import Path

from stepwire.live.redis.scripts import Script
from tests.support.programs import need

LUA = Path(files("stepwire.live")) / "lua"
UNUSED = ("W211", "W231", "W241")
GLOBALS = ("redis", "cjson", "cmsgpack", "struct", "KEYS", "ARGV")


def findings(folder, scripts):
    """What luacheck says of each script's own file, by file and line."""
    for number, script in enumerate(scripts):
        (folder / f"{number}.lua").write_bytes(script.source)
    command = [need("luacheck", "lua-check"), folder, "--formatter", "plain", "--codes"]
    command += ["--std", "lua51", "--max-line-length", "100", "--read-globals", *GLOBALS]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert not checked.stderr
    found = []
    for line in checked.stdout.splitlines():
        number, place, code, text = re.fullmatch(
            r".*/(\d+)\.lua:(\d+):\d+: \((\w+)\) (.*)", line
        ).groups()
        script = scripts[int(number)]
        place = script.explain(f"user_script:{place}")
        # A library's top-level locals are for others to use.
        is_export = "/lib/" in place and code in UNUSED and is_top_level(place, text)
        if place.startswith(f"lua/{script.name}.lua") and not is_export:
            found.append(f"{place}: {text}")
    return found


def is_top_level(place, finding):
    source, name = (LUA.parent / place.split(":")[0]).read_text(), finding.split("'")[1]
    if re.search(r"^return ", source, re.MULTILINE):
        return place.endswith(":1")
    return re.search(rf"^local [\w, ]*\b{name}\b", source, re.MULTILINE)


def test_every_script_and_library_is_clean(tmp_path):
    names = [str(path.relative_to(LUA).with_suffix("")) for path in LUA.rglob("*.lua")]
    assert {"write", "lib/store"} <= set(names)
    assert findings(tmp_path, [Script(name) for name in names]) == []


def test_a_missing_include_is_found(tmp_path):
    script = Script("conversation")
    del script.files["lua/lib/keys.lua"]
    script.source = "\n".join(line for lines in script.files.values() for line in lines).encode()
    [finding] = findings(tmp_path, [script])
    assert re.fullmatch(
        r"lua/conversation.lua:\d+: .*undefined variable 'conversation_key'", finding
    )
