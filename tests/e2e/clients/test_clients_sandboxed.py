"""Real tools inside `vaultproxy run`."""

import json

import pytest

from harness import SOURCE, registries

CODEX = (SOURCE / "build/codex").resolve()


@pytest.fixture
def inside(proxy, sandbox, conda_forge):
    """Runs a script on Node.js in a sandbox that can read both."""
    def start(script, *arguments, shown=()):
        flags = [word for path in (conda_forge.parent, *shown) for word in ("--ro", path)]
        return proxy.vaultproxy("run", "--profile", "default", *flags, "--", conda_forge / "node",
                                script, *arguments, cwd=sandbox)
    return start


@pytest.mark.clients
@pytest.mark.parametrize("flags", [[], ["--noproxy", "site.test"]], ids=["proxy", "transparent"])
def test_npm_in_a_sandbox(serve, site, sandbox, text, conda_forge, inside, flags):
    tarball = registries.publish_npm_package(site, text)
    (sandbox / "package.json").write_text("{}")
    serve()

    inside(conda_forge / "npm", "install", "--no-audit", "--no-fund", "--no-update-notifier",
           *flags, "--registry", site.url("/npm/"), "@acme/greeting")

    assert (sandbox / "node_modules/@acme/greeting/greeting.txt").read_text() == text
    site.wait_served(tarball)


def model_that_runs(command):
    """A stand-in for the Responses API. It asks for COMMAND, and then repeats its output."""
    def answer(exchange):
        if exchange.path != "/v1/responses":
            return exchange.respond(status=404)
        outputs = [item["output"] for item in json.loads(exchange.body)["input"]
                   if item.get("type") == "function_call_output"]
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command",
                "arguments": json.dumps({"cmd": command, "yield_time_ms": 30000})}
        if outputs:
            item = {"type": "message", "role": "assistant", "id": "msg_1",
                    "content": [{"type": "output_text", "text": outputs[0]}]}
        events = [{"type": "response.created", "response": {"id": "resp_1"}},
                  {"type": "response.output_item.done", "item": item},
                  {"type": "response.completed", "response": {"id": "resp_1"}}]
        exchange.start(headers={"Content-Type": "text/event-stream"})
        for event in events:
            exchange.chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        exchange.finish()
    return answer


@pytest.mark.clients
def test_codex_completes_a_turn_in_a_sandbox(proxy, origin, sandbox, text, inside):
    script = CODEX / "node_modules/@openai/codex/bin/codex.js"
    assert script.exists(), f"{script} is missing: `scripts/test clients` installs it"
    (sandbox / "greeting").write_text(text)
    model = origin("model.test", model_that_runs("cp greeting copy; cat copy; env"))
    key = proxy.put("openai", model, env="OPENAI_API_KEY")
    proxy.start([{"use": "openai", "host": model.dest}])
    provider = f'{{name="local", base_url="{model.url("/v1")}", env_key="OPENAI_API_KEY"}}'

    # With plugins or analytics, Codex asks for other hosts too. Its own sandbox needs namespaces.
    result = inside(script, "exec", "--skip-git-repo-check", "-c", "features.plugins=false",
                    "-c", "analytics.enabled=false", "-c", "model_provider=local",
                    "-c", f"model_providers.local={provider}", "Greet the walrus.",
                    "--sandbox", "danger-full-access", shown=[CODEX])

    assert text in result.stdout and "VAULTPROXY_SESSION=" in result.stdout
    assert (sandbox / "copy").read_text() == text
    assert {seen.headers.get("Authorization") for seen in model.requests} == {f"Bearer {key}"}
    asking, answering = [seen for seen in model.requests if seen.target == "/v1/responses"]
    assert b"Greet the walrus." in asking.body and text.encode() in answering.body
    assert {line["host"] for line in proxy.audit("request")} == {"model.test"}
    assert key not in result.stdout + result.stderr
