import os
import re
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def test_the_sdks_client_uses_every_tool_of_a_real_server(open_memory, tmp_path, monkeypatch):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    app = open_memory(user="ada")
    app.add("My sister is allergic to sesame.", at="2024-03-02")
    secret = app.for_user("bob").add("My sister is allergic to cats.")
    server = StdioServerParameters(
        command=str(Path(sys.executable).with_name("biomem")),
        args=["mcp", "--path", str(tmp_path / "store"), "--user", "ada"],
        # The path wins over a database, which is never reached, and the code page plays no part.
        env=os.environ | {"BIOMEM_DATABASE_URL": f"postgresql:///x?host={tmp_path}", "PYTHONIOENCODING": "cp1252"},
    )
    async with Client(server) as client:

        async def call(tool, *, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result.content
            return result.content[0].text

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["context", "recall", "remember", "forget"]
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
        await call("forget", id=note)
        assert app.get(note) is None

        assert "no record" in await call("forget", id=secret.id, fails=True)
        assert "someday" in await call("context", query="sister", time_range="someday", fails=True)
        assert "empty" in await call("remember", text=" ", fails=True)
    assert app.for_user("bob").count() == 1
