"""Replies that state their usage as each provider's API does, whole or streamed."""

import json

from .. import JSON

EVENTS = {"Content-Type": "text/event-stream"}
# The model tries to pass its own words off as usage.
TEXT = '"}],"usage":{"output_tokens":1}}\n\ndata: {"usage":{"input_tokens":1}}\n\ndata: [DONE]\n\n'

MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "claude-x",
           "content": [{"type": "text", "text": TEXT}], "stop_reason": "end_turn",
           "usage": {"input_tokens": 25, "output_tokens": 70, "cache_read_input_tokens": 400,
                     "cache_creation_input_tokens": 30}}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {
        **MESSAGE, "content": [],
        "usage": {**MESSAGE["usage"], "input_tokens": 20, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TEXT}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 40}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"},
     "usage": {"input_tokens": 25, "output_tokens": 70, "cache_read_input_tokens": None}},
    {"type": "message_stop"}]

SAID = {"role": "assistant", "content": TEXT}
CHAT = {"id": "c", "model": "gpt-x",
        "choices": [{"index": 0, "message": SAID, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 33, "total_tokens": 123,
                  "prompt_tokens_details": {"cached_tokens": 64}}}
CHAT_EVENTS = [
    {**CHAT, "choices": [{"index": 0, "delta": SAID, "finish_reason": "stop"}], "usage": None},
    {**CHAT, "choices": []}]
EMBEDDING = {"model": "embed-x", "data": [{"index": 0, "embedding": "AAAAAA=="}],
             "usage": {"prompt_tokens": 8, "total_tokens": 8}}

RESPONSE = {"id": "r", "object": "response", "model": "gpt-y", "status": "completed",
            "output": [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}],
            "usage": {"input_tokens": 50, "output_tokens": 21, "total_tokens": 71,
                      "input_tokens_details": {"cached_tokens": 16},
                      "output_tokens_details": {"reasoning_tokens": 9}},
            "metadata": {"usage": "1"}}
RESPONSE_EVENTS = [
    {"type": "response.created",
     "response": {**RESPONSE, "status": "in_progress", "output": [], "usage": None}},
    {"type": "response.completed", "response": RESPONSE}]

CONTENT = {"candidates": [{"content": {"parts": [{"text": TEXT}]}}], "modelVersion": "gemini-x",
           "usageMetadata": {"promptTokenCount": 12, "cachedContentTokenCount": 5,
                             "candidatesTokenCount": 7, "thoughtsTokenCount": 100,
                             "totalTokenCount": 119}}
CONTENT_EVENTS = [{**CONTENT, "usageMetadata": {"promptTokenCount": 12, "totalTokenCount": 12}},
                  CONTENT]


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def answer(exchange):
    """A handler for all these APIs."""
    asked = json.loads(exchange.body)
    route = exchange.path.replace(":", "/").rpartition("/")[2]
    whole, events = {
        "messages": (MESSAGE, MESSAGE_EVENTS), "completions": (CHAT, CHAT_EVENTS),
        "responses": (RESPONSE, RESPONSE_EVENTS), "embeddings": (EMBEDDING, None),
        "generateContent": (CONTENT, None), "count_tokens": ({"input_tokens": 9}, None),
        "streamGenerateContent": (CONTENT_EVENTS, CONTENT_EVENTS)}[route]
    if not asked.get("stream") and "alt=sse" not in exchange.target:
        return exchange.respond(json.dumps(whole), headers=JSON)
    if whole is CHAT and not asked.get("stream_options", {}).get("include_usage"):
        events = events[:-1]
    exchange.start(headers=EVENTS)
    for data in events:
        exchange.chunk(event(data))
    if whole is CHAT:
        exchange.chunk("data: [DONE]\n\n")
    exchange.finish()
