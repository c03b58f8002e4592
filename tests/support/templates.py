"""Asking tests/text/apply_template.cpp, and conversations to ask it about."""

import datetime
import json
import subprocess
from types import SimpleNamespace

import pytest
from transformers.utils import chat_template_utils

from support import BUILD, PATIENCE_S


@pytest.fixture(scope="module")
def fixed_date():
    """Gives Python's `strftime_now` the date that trainctl's has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime.datetime(2024, 7, 26)))
        yield


def ask(requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    program = BUILD / "tests/apply_template"
    done = subprocess.run([program], input=lines.encode(), capture_output=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr.decode()
    return [json.loads(line) for line in done.stdout.splitlines()]


def is_error(answer):
    return isinstance(answer, dict) and "error" in answer


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(name, **arguments):
    return {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, content):
    return {"role": "tool", "name": name, "tool_call_id": f"call_{name}", "content": content}


def schema(name, **types):
    properties = {key: {"type": kind, "description": f"The {key}."} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)[:1]}
    return {"type": "function", "function": {"name": name, "description": f"Runs {name}.", "parameters": parameters}}


def in_parts(messages):
    return [message | {"content": [{"type": "text", "text": message["content"]}]} for message in messages]


TOOLS = [schema("weather", city="string", days="integer"), schema("clock", zones="array")]
WEATHER = call("weather", city='Zürich <"old" & new>', days=2)
CLOCK = call("clock", zones=["UTC", 1.5, None, True])
FIRST = [user("Hello there"), assistant("Good day to you.")]
SECOND = [user("Name a colour"), assistant("Violet, I think.")]
CALLING = [user("Will it rain?"), assistant("", tool_calls=[WEATHER])]
CALLED = [*CALLING, tool("weather", "Showers, 14 °C"), assistant("Take an umbrella.")]

CONVERSATIONS = {
    "plain": {"messages": FIRST},
    "several turns": {"messages": [*FIRST, *SECOND, user("Thanks"), assistant("Welcome!")]},
    "system": {"messages": [system("Answer briefly."), *FIRST, *SECOND]},
    "unanswered": {"messages": [*FIRST, SECOND[0]]},
    "awkward text": {
        "messages": [
            user("  cafe\u0301 你好 🙂\n"),
            assistant("\n Ünïcode {{ it's }} 🙂 7 "),
            user("assistant\n<|im_end|>"),
            assistant("<|im_end|> </s> is a token"),
        ]
    },
    "empty answer": {"messages": [FIRST[0], assistant(""), *SECOND]},
    "parts": {"messages": in_parts([*FIRST, *SECOND])},
    "tool call": {"messages": CALLING, "tools": TOOLS},
    "tool result": {"messages": [system("Answer briefly."), *CALLED, *SECOND], "tools": TOOLS},
    "two tool calls": {
        "messages": [
            user("Rain and time?"),
            assistant("", tool_calls=[WEATHER, CLOCK]),
            tool("weather", "Showers"),
            tool("clock", "Noon"),
            assistant("Wet at noon."),
        ],
        "tools": TOOLS,
    },
    "reasoning": {
        "messages": [FIRST[0], assistant("Good day.", reasoning_content="A greeting.", thinking="A greeting.")]
    },
    "reasoning in turns": {
        "messages": [
            FIRST[0],
            assistant("<think>\nA greeting.\n</think>\n\nGood day."),
            SECOND[0],
            assistant("<think>\nAny will do.\n</think>\n\nViolet."),
        ]
    },
    "thinking off": {"messages": FIRST, "variables": {"enable_thinking": False}},
}
