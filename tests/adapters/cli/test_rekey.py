"""An encrypted store through the command line, the hook and the MCP server."""

import json
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from biomem import Memory, Settings
from tests.biomimetic.store.places import files_with

KEY, OTHER = "correct horse", "clé 'battery'"
LOCKER = "My locker code is 4417."


def test_a_store_is_encrypted_given_another_key_and_decrypted(biomem, monkeypatch):
    biomem("remember", LOCKER)
    monkeypatch.setenv("BIOMEM_ENCRYPTION_KEY", KEY)
    assert "Run `biomem rekey`" in biomem("remember", "More.").err
    for _ in range(2):
        assert biomem("rekey", "--json").json == {"encrypted": True}
    assert not files_with(Path(".biomem"), b"locker")
    assert KEY not in biomem("config").out + biomem("config", "--json").out + biomem("status").out

    assert "Set BIOMEM_ENCRYPTION_KEY to the new key" in biomem("rekey", "--new-key", stdin=f"{OTHER}\n").out
    assert "is not the key" in biomem("rekey", "--decrypt").err
    monkeypatch.setenv("BIOMEM_ENCRYPTION_KEY", OTHER)
    assert LOCKER in biomem("search", "locker").out
    assert biomem("rekey", "--decrypt", "--json").json == {"encrypted": False}
    monkeypatch.delenv("BIOMEM_ENCRYPTION_KEY")
    assert LOCKER in biomem("search", "locker").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "There is no key"),
        ([KEY], "never an argument"),
        (["--new-key", KEY], "never an argument"),
        ([f"--new-key={KEY}"], "does not take a value"),
        (["--new-key"], "it is empty"),
        (["--new-key", "--decrypt"], "not both"),
    ],
)
def test_a_wrong_call_changes_nothing_and_repeats_no_key(biomem, arguments, message):
    biomem("remember", LOCKER)
    result = biomem("rekey", *arguments)
    assert (result.status, message in result.err, KEY in result.err) == (1, True, False)
    assert LOCKER in biomem("search", "locker").out


def test_a_chosen_folder_takes_the_key_beside_a_database(biomem, monkeypatch, tmp_path):
    biomem("remember", LOCKER)
    monkeypatch.setenv("BIOMEM_ENCRYPTION_KEY", KEY)
    monkeypatch.setenv("BIOMEM_DATABASE_URL", f"postgresql:///x?host={tmp_path}")
    assert "can't encrypt PostgreSQL" in biomem("rekey").err
    assert biomem("rekey", "--path", ".biomem", "--json").json == {"encrypted": True}


async def test_the_hook_and_the_mcp_server_find_the_key_beside_the_store(biomem, home):
    def hook(prompt, session):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": prompt}
        return biomem("hook", stdin=json.dumps(event))

    Memory(home / ".biomem", settings=Settings(encryption_key=KEY)).close()
    refused = hook(LOCKER, "one")
    assert (refused.status, "Set BIOMEM_ENCRYPTION_KEY" in refused.err) == (1, True)
    (home / ".env").write_text(f"BIOMEM_ENCRYPTION_KEY='{KEY}'\n")
    hook(LOCKER, "one")
    assert LOCKER in hook("What is my locker code?", "two").out
    command = str(Path(sys.executable).with_name("biomem"))
    server = StdioServerParameters(command=command, args=["mcp"], env=os.environ | {"HOME": str(home)})
    async with Client(server) as client:
        assert LOCKER in (await client.call_tool("context", {"query": "locker code"})).content[0].text
        assert not files_with(home, b"locker")
