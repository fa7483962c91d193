"""JSON such as an agent sends to a model: prose, source code, tool calls, ids and hashes."""

import json
import pathlib
import random
import uuid

# Text that comes with Python, so that it is real and does not change with this project.
LIBRARY = pathlib.Path(json.__file__).parents[1]
SOURCES = ["pydoc_data/topics.py", "asyncio/*.py", "email/*.py", "logging/*.py", "json/*.py"]


def conversation(size: int) -> bytes:
    """A chat request of exactly SIZE bytes."""
    chance = random.Random(1)
    text = "".join(path.read_text() for each in SOURCES for path in sorted(LIBRARY.glob(each)))

    def passage(longest: int) -> str:
        start = chance.randrange(len(text) - longest)
        return text[start:start + chance.randrange(longest // 8, longest)]

    def turn() -> str:
        call = str(uuid.UUID(int=chance.getrandbits(128)))
        return json.dumps({"role": "assistant", "content": [
            {"type": "text", "text": passage(min(size // 8, 600))},
            {"type": "tool_use", "id": call, "name": "read_file",
             "input": {"commit": chance.randbytes(20).hex(), "line": chance.randrange(2000)}},
            {"type": "tool_result", "tool_use_id": call, "content": passage(min(size // 4, 6000))},
        ]})

    frame = '{"model": "large", "max_tokens": 4096, "messages": [%s]}'
    turns, length = [], len(frame)
    while (length := length + len(added := turn()) + 1) < size:
        turns.append(added)
    return (frame % ",".join(turns)).encode().ljust(size)
