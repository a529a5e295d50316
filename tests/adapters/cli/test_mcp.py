import os
import re
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from biomem.adapters.agents._mcp import create_server
from biomem.adapters.shared._claude_code import scope_of
from tests.credentials import KEY


async def test_the_sdks_client_uses_every_tool_of_a_real_server(open_memory, tmp_path, monkeypatch):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    app = open_memory(user="ada")
    app.add("My sister is allergic to sesame.", at="2024-03-02")
    secret = app.for_user("bob").add("My sister is allergic to cats.")
    server = StdioServerParameters(
        command=str(Path(sys.executable).with_name("biomem")),
        args=["mcp", "--path", str(tmp_path / "store"), "--user", "ada", "--allow-forget"],
        # The path wins over a database, which is never reached, and the code page plays no part.
        env=os.environ | {"BIOMEM_DATABASE_URL": f"postgresql:///x?host={tmp_path}", "PYTHONIOENCODING": "cp1252"},
    )
    async with Client(server) as client:

        async def call(tool, *, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result.content
            return result.content[0].text

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["context", "recall", "remember", "hide", "correct", "forget"]
        assert not any("user" in tool.input_schema["properties"] for tool in tools.values())
        assert (tools["context"].annotations.read_only_hint, tools["forget"].annotations.destructive_hint) == (
            True,
            True,
        )

        context = await call("context", query="Which food can't my sister eat?", budget=100)
        assert "[2024-03-02 Sat]\nuser: My sister is allergic to sesame." in context.replace(" (profile)", "")
        assert "cats" not in context
        assert await call("context", query="Who composed Turandot?") == "Nothing in memory matches."

        await call("remember", text="Always deploy on Tuesdays, 田中.", tags=["ops"])
        assert (app.count(), app.instructions()) == (2, [])
        note = re.search(r"\(id (\w+)", await call("recall", query="When do we deploy?", speaker="note"))[1]
        assert "Tuesdays, 田中" in await call("recall", id=note)
        assert "Tuesdays" not in await call("recall", query="When do we deploy?", where={"tags": {"$ne": "ops"}})
        assert "$like" in await call("context", query="deploy", where={"tags": {"$like": "o"}}, fails=True)
        await call("correct", id=note, text="We deploy on Fridays.")
        assert "Fridays" in await call("context", query="Do we deploy on Tuesdays?")
        await call("hide", id=note)
        assert app.get(note).hidden
        await call("forget", id=note)
        assert app.get(note) is None

        assert "no item" in await call("forget", id=secret.id, fails=True)
        assert "someday" in await call("context", query="sister", time_range="someday", fails=True)
        assert "empty" in await call("remember", text=" ", fails=True)
    assert app.for_user("bob").count() == 1


async def test_a_server_reads_its_repositorys_scope_and_writes_only_if_it_may(open_memory, tmp_path):
    app, here = open_memory(), Path.cwd()
    (here / ".git").mkdir()
    app.for_user("default", scope=scope_of(here)).add(f"Staging takes {KEY} on port 8443.")
    app.for_user("default", scope="other").add("Staging listens on port 9000.")
    command, options = str(Path(sys.executable).with_name("biomem")), ["--access", "read", "--allow-forget"]
    arguments = ["mcp", "--path", str(tmp_path / "store"), *options]
    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["context", "recall"]
        found = (await client.call_tool("recall", {"query": "staging port"})).content[0].text
    assert ("Staging takes [masked] on port 8443." in found, "9000" in found) == (True, False)
    assert [tool.name for tool in await create_server(app).list_tools()][2:] == ["remember", "hide", "correct"]
