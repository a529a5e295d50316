"""Claude's `conversations.json`."""

from __future__ import annotations

from typing import Any

from biomem.adapters.importers._blocks import add, read_content
from biomem.adapters.importers._chats import LEFT, MEDIA, kept_branch, located
from biomem.admin.imports._report import Chat
from biomem.prompt._messages import message_role
from biomem.text._hashes import hashed

FORMAT = "Claude export"


def matches(data: dict[str, Any]) -> bool:
    return isinstance(data.get("chat_messages"), list)


def read(data: dict[str, Any], where: str) -> list[Chat]:
    name = data.get("uuid") or hashed(str(data.get("name")), str(data.get("created_at")))
    chat = Chat(format=FORMAT, session=f"claude:{name}", title=data.get("name"))
    messages = {message.get("uuid") or f"{name}:{n}": message for n, message in enumerate(data["chat_messages"])}
    branch = list(messages)
    # Older exports have no parents, and list only what was kept.
    if any(message.get("parent_message_uuid") in messages for message in messages.values()):
        leaf = data.get("current_leaf_message_uuid")
        parents = {key: message.get("parent_message_uuid") for key, message in messages.items()}
        branch = kept_branch(parents, leaf if leaf in messages else branch[-1])
    kept, at = set(branch), data.get("created_at")
    chat.left = [key for key in messages if key not in kept]
    chat.skipped = [LEFT] * len(chat.left)
    for key in branch:
        with located(f"message {key}"):
            message = messages[key]
            at = message.get("created_at") or at
            content = read_content(message.get("content"))
            # `text` repeats the blocks, with the model's reasoning among them.
            if not content.text and not content.calls and not content.results and not _has_reasoning(message):
                content.texts = [message.get("text") or ""]
            # A file that the user attached is not their own word.
            content.results += [
                {"role": "tool", "name": attached.get("file_name"), "content": text, "metadata": {"attachment": True}}
                for attached in message.get("attachments") or ()
                if (text := attached.get("extracted_content"))
            ]
            content.lack = MEDIA if message.get("files") else content.lack
            add(
                chat, f"{where}: message {key}", {"role": message_role(message["sender"]), "id": key, "at": at}, content
            )
    return [chat]


def _has_reasoning(message: dict[str, Any]) -> bool:
    return any(isinstance(block, dict) and "thinking" in block for block in message.get("content") or ())
