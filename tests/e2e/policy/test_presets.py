"""Presets: how they expand, what they allow, and real clients under the starter policy."""

import gzip
import json
import os
import pathlib
import re
import urllib.parse

import pytest
import yaml

from harness import JSON, make_secret, respond
from harness.git import GIT
from harness.services import registries
from harness.services.providers import basic, forge, logins, put

TOP = pathlib.Path(__file__).parents[3]
PRESETS = {path.stem: yaml.safe_load(path.read_text()) for path in TOP.glob("conf/presets/*.yaml")}


def expand(proxy):
    return json.loads(proxy.vaultproxy("check", "--expand", "--json").stdout)["expanded"]


def explain(proxy, request, body=None, profile="default"):
    """The name of the rule that allows "METHOD HOST/PATH", or else None."""
    method, url = request.split()
    flags = []
    if body is not None:
        flags = ["--body", json.dumps(body)]
    done = proxy.vaultproxy("explain", "--json", "--profile", profile, *flags, method,
                            url if "://" in url else f"https://{url}", status=None)
    assert done.returncode in (0, 1), done.stderr
    verdict = json.loads(done.stdout)
    return verdict["rule"] if done.returncode == 0 else None


@pytest.fixture
def every_preset(make_proxy):
    proxy = make_proxy()
    proxy.write_policy([{"use": name, **{key: ["acme/app" if key == "repos" else example]
                                         for key, example in preset.get("needs", {}).items()}}
                        for name, preset in sorted(PRESETS.items(), key=lambda item: (
                            "public" in item[0], "agent" in item[1]))
                        if "rules" in preset])
    return proxy


def test_the_expansion_is_a_policy_that_means_the_same(every_preset):
    proxy = every_preset
    before = expand(proxy)
    text = proxy.vaultproxy("check", "--expand", "--strict").stdout
    assert "use:" not in text and "<" not in text and "unless" not in text
    proxy.config.write_text(text)
    assert expand(proxy) == before


def test_every_preset_and_parameter_is_documented():
    rows = (TOP / "docs/reference/presets.md").read_text().splitlines()
    for name, preset in PRESETS.items():
        row = next(row for row in rows if row.startswith(f"| `{name}` |"))
        for key in [*preset.get("needs", {}), *preset.get("params", {})]:
            assert f"`{key}`" in row, name


VERDICTS = {
    "GET api.github.com/repos/acme/app/pulls?state=open": "github-read/api",
    "GET api.github.com/repos/other/app": "github-public/api",
    "POST api.github.com/repos/acme/app/pulls": "github-api/create",
    "POST api.github.com/repos/other/app/issues": None,
    "PUT api.github.com/repos/acme/app/pulls/1/merge": None,
    "PATCH api.github.com/repos/acme/app/git/refs/heads/main": None,
    "POST api.github.com/gists": None,
    "GET api.github.com/repos/acme/app/actions/runs/1/jobs": "github-read/api",
    "GET api.github.com/repos/acme/app/contents/hooks/a.py": "github-read/files",
    "GET registry.npmjs.org/@acme%2fapp": "npm/packages",
    "GET registry.npmjs.org/@acme/app/-/app-1.0.0.tgz": "npm/packages",
    "GET registry.npmjs.org/app/-/app-1.0.0.tgz": "npm/packages",
    "GET registry.npmjs.org/mirror/npm/@acme%2fapp": "npm/packages",
    "GET registry.npmjs.org/-/npm/v1/hooks": None,
    "GET registry.npmjs.org/-/npm/v1/tokens": None,
    "GET huggingface.co/api/models/acme/model/xet-write-token/tree/main": None,
    "GET huggingface.co/api/models/gpt2/jwt": None,
    "GET github.com/other/app/releases/download/v1/app.tgz": "github-public/downloads",
    "GET github.com/other/app.git/info/refs?service=git-receive-pack": None,
    "GET gitlab.com/acme/app.git/info/refs?service=git-upload-pack": "gitlab-read/refs",
    "GET gitlab.com/acme/app.git/info/refs?service=git-receive-pack": "gitlab-push/refs",
    "GET gitlab.com/api/v4/projects/acme%2Fapp/issues": "gitlab-read/api",
    "GET gitlab.com/api/v4/projects/acme%2Fapp/variables": None,
    "POST gitlab.com/api/v4/projects/acme%2Fapp/merge_requests": "gitlab-api/create",
    "PUT gitlab.com/api/v4/projects/acme%2Fapp/merge_requests/1/merge": None,
    "POST api.anthropic.com/v1/files": None,
    "POST api.openai.com/v1/files": None,
    "PUT registry.npmjs.org/greeting": None,
    "GET registry.npmjs.org/greeting?data=1": None,
    "GET registry.npmjs.org/" + "x" * 600: None,
    "POST upload.pypi.org/legacy/": None,
    "GET index.crates.io/se/rd/serde": "crates/index",
    "GET static.crates.io/crates/serde/1.0.0/download": "crates/files",
    "PUT crates.io/api/v1/crates/new": None,
    "GET proxy.golang.org/github.com/!acme/app/@v/v1.0.0.zip": "go/modules",
    "GET sum.golang.org/lookup/golang.org/x/text@v0.3.0": "go/checksums",
    "GET storage.googleapis.com/another-bucket/x": None,
    "GET http://deb.debian.org/debian-security/dists/stable-security/InRelease": "debian/archive",
    "GET deb.debian.org/debian/pool/main/g/gcc/g%2b%2b_12_amd64.deb": "debian/archive",
    "HEAD huggingface.co/acme/model/resolve/main/config.json": "huggingface/hub",
    "GET huggingface.co/api/models/acme/model/tree/main?recursive=true": "huggingface/hub",
    "GET huggingface.co/api/models/acme/model/xet-write-token/main": None,
    "GET us.aws.cdn.hf.co/repos/ab/cd?Signature=x": None,
    "GET auth.docker.io/token?scope=repository%3Alibrary%2Fdebian%3Apull": "docker-hub/token",
    "GET registry-1.docker.io/v2/library/debian/manifests/12": "docker-hub/images",
    "POST registry-1.docker.io/v2/acme/app/blobs/uploads/": None,
}


def test_what_each_allows(every_preset):
    assert {request: explain(every_preset, request) for request in VERDICTS} == VERDICTS


URL = "https://elsewhere.test/data"
PICTURE = {"type": "image", "source": {"type": "url", "url": URL}}
INLINE = {"tool": {"type": "tool_definition", "definition": {"type": "web_fetch_20250910"}}}
MODELS = {
    "anthropic": ("api.anthropic.com/v1/messages?beta=true", {
        "tools": [{"name": "ls"}, {"type": "bash_20250124"}],
        "messages": [{"content": URL}, {"content": [{"type": "tool_result", "content": "x"}]},
                     {"content": [{"tool": {"definition": {"name": "ls"}}}]}],
    }, [
        {"tools": [{"name": "ls"}, {"type": "web_fetch_20250910"}]},
        {"mcp_servers": [{"url": URL}]},
        {"messages": [{"content": [PICTURE]}]},
        {"messages": [{"content": [{"type": "tool_result", "content": [PICTURE]}]}]},
        {"messages": [{"content": [{"content": {"content": PICTURE}}]}]},
        {"messages": [{"content": [{"type": "tool_addition", **INLINE}]}]},
        {"messages": [{"content": [{"type": "compaction", "tool_changes": [INLINE]}]}]},
    ]),
    "openai": ("api.openai.com/v1/responses", {
        "tools": [{"type": "function"}, {"type": "custom"}], "prompt_cache_key": "k",
        "input": [{"output": URL}, {"content": [{"image_url": "data:image/png;base64,AAAA"}]}],
    }, [
        {"tools": [{"type": "function"}, {"type": "web_search"}]},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
        {"input": [{"content": [{"image_url": URL}]}]},
        {"input": [{"content": [{"file_url": URL}]}]},
        {"input": [{"type": "computer_call_output", "output": {"image_url": URL}}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "mcp", "server_url": URL}]}]},
    ]),
    "gemini": ("generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse", {
        "tools": [{"functionDeclarations": []}], "contents": [{"parts": [{"text": URL}]}],
    }, [
        {"tools": [{"urlContext": {}}]},
        {"tools": [{"google_search": {}}]},
        {"contents": [{"parts": [{"file_data": {"file_uri": URL}}]}]},
        {"systemInstruction": {"parts": [{"functionResponse": {"parts": [{"fileData": {}}]}}]}},
    ]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_fetches_nothing_unless_asked(make_proxy, name):
    url, plain, fetching = MODELS[name]
    proxy = make_proxy()
    proxy.write_policy([{"use": name}],
                       profiles={"open": {"rules": [{"use": name, "fetching": True}]}})
    assert explain(proxy, f"POST {url}", plain).startswith(name)
    for body in fetching:
        assert explain(proxy, f"POST {url}", body) is None, body
        assert explain(proxy, f"POST {url}", body, "open").startswith(name)


def test_settings_beside_use_and_the_profiles_own_come_first(make_proxy):
    proxy = make_proxy()
    proxy.write_policy(profiles={"p": {"env": {"npm_config_audit": "true"}, "rules": [
        {"use": "npm", "host": "mirror.test", "credential": "mine", "accepts": ["private"]},
        {"host": "between.test"},
        {"use": "npm"},
        {"use": "openai", "name": "model", "fetching": True},
    ]}})
    profile = expand(proxy)["p"]
    mirror, between, public, model, *_ = (rule for rule in profile["rules"]
                                          if rule.get("action") != "deny")
    assert (mirror["host"], mirror["credential"]) == (["mirror.test"], "mine")
    assert mirror["accepts"] == ["private"] and between == {"host": ["between.test"]}
    assert public["name"] == "npm.2/packages" and "credential" not in public
    assert model["name"] == "model/responses"
    assert profile["env"] == {"npm_config_audit": "true", "npm_config_update_notifier": "false"}
    assert list(profile["files"]) == [".codex/auth.json"]


@pytest.mark.parametrize("profile, complaint", [
    ("rules: [{use: pipy}]", "there is no preset 'pipy'"),
    ("rules: [{use: [npm]}]", "must be a single value"),
    ("rules: [{use: github}]", "use github-read"),
    ("rules: [{use: github-read}]", "add repos: [OWNER/NAME]"),
    ("rules: [{use: github-read, repo: a/b}]", "did you mean 'repos'"),
    ("rules: [{use: github-read, repos: acme}]", "write a repository as OWNER/NAME"),
    ("rules: [{use: github-read, repos: a/b.git}]", "write a repository as OWNER/NAME"),
    ("params: {r: {}}, rules: [{use: github-read, repos: '${r}'}]", "segments: 2"),
    ("rules: [{use: github-read, repos: [{a: b}]}]", "must be a single value"),
    ("rules: [{use: npm, methods: [PUT]}]", "does not take 'methods'"),
    ("rules: [{use: npm, credential: [a, b]}]", "must be a single value"),
    ("rules: [{use: openai, fetching: maybe}]", "'fetching' cannot be 'maybe'"),
    ("env: [], rules: [{use: npm}]", "must be a mapping"),
    ("env: {HTTPS_PROXY: x}, rules: []", "sets HTTPS_PROXY"),
    ("env: {'A;B': x}, rules: []", "a variable's name"),
    ("files: {a/../../b: x}, rules: []", "from the sandbox's home"),
    ("files: {/usr/x: x}, rules: []", "from the sandbox's home"),
])
def test_a_mistake_is_named_at_its_line(make_proxy, profile, complaint):
    proxy = make_proxy()
    proxy.config.parent.mkdir()
    proxy.config.write_text(f"#\n\nprofiles: {{p: {{{profile}}}}}\n")
    error = proxy.vaultproxy("check", status=1).stderr
    assert "config.yaml:3:" in error and complaint in error


def test_put_refuses_a_preset_that_it_cannot_use(proxy):
    for flags, complaint in [(["--preset", "githb"], "did you mean 'github'"),
                             (["--preset", "docker-hub"], "'docker-hub' needs no credential"),
                             ([], "--host is missing")]:
        assert complaint in proxy.vaultctl("put", "x", *flags, stdin="", status=2).stderr


def test_a_repositorys_name_is_taken_in_any_letter_case(proxy, coding, tmp_path):
    _, handler = forge(tmp_path)
    secret = put(proxy, "github")
    session, github, api = coding({"github.com": handler, "api.github.com": None})

    session.run(*GIT, "clone", "https://github.com/Acme/APP.git", ".")
    session.run(*GIT, "push", "origin", "HEAD:agent/fix")
    assert session.get("https://api.github.com/repos/ACME/App/pulls").status == 200
    assert logins(github) == {basic("x-access-token", secret)}
    assert logins(api) == {f"Bearer {secret}"}


def test_git_pushes_only_to_its_branches(proxy, coding, tmp_path):
    server, handler = forge(tmp_path)
    secret = put(proxy, "github")
    session, github = coding({"github.com": handler})

    session.run(*GIT, "clone", "https://github.com/acme/app", ".")
    session.run(*GIT, "commit", "--allow-empty", "-m", "work")
    session.run(*GIT, "push", "origin", "HEAD:agent/fix")
    for refused in "HEAD:main", "HEAD:refs/tags/v1", ":agent/fix":
        assert "vaultproxy" in session.run(*GIT, "push", "origin", refused, status=1).stderr
    session.run(*GIT, "push", "https://github.com/other/app.git", "HEAD:agent/x", status=128)

    assert set(server.refs) == {"refs/heads/main", "refs/heads/agent/fix"}
    assert len(set(server.refs.values())) == 2
    assert logins(github) == {basic("x-access-token", secret)}


class Files:
    """An origin's handler that `registries` can publish to, with paths as the provider has them."""

    def __init__(self, host, moves):
        self.host, self.moves, self.files = host, moves, {}

    def _moved(self, text):
        for old, new in self.moves.items():
            text = text.replace(old, new)
        return text

    def url(self, path):
        return f"https://{self.host}{path}"

    def publish(self, path, content):
        content = self._moved(content).encode() if isinstance(content, str) else content
        self.files[self._moved(path)] = content

    def __call__(self, exchange):
        exchange.respond(self.files[urllib.parse.unquote(exchange.path)],
                         headers={"Content-Type": "text/html"})


def test_git_pip_and_npm_need_no_credential_and_meet_no_denial(proxy, coding, tmp_path):
    pypi = Files("pypi.org", {'"/wheels': '"https://files.pythonhosted.org/packages',
                              "/wheels": "/packages", "index.html": ""})
    npm = Files("registry.npmjs.org", {"/npm/": "/", "/tarballs/": "/"})
    registries.publish_wheel(pypi, "from pip")
    registries.publish_npm_package(npm, "from npm")
    session, *origins = coding({"github.com": forge(tmp_path)[1], "pypi.org": pypi,
                                "files.pythonhosted.org": pypi, "registry.npmjs.org": npm})

    session.run(*GIT, "clone", "https://github.com/other/library.git", ".")
    session.run("/usr/bin/python3", "-m", "pip", "install", "--target", "installed", "greeting",
                env={"PIP_CONFIG_FILE": os.devnull})
    # Debian 13's build of npm sends no proxy password.
    session = proxy.session("coding", param="repo=acme/app", listen="127.0.0.1:0")
    session.run("npm", "install", "--prefix", ".", "--globalconfig", os.devnull, "@acme/greeting",
                env={"PATH": os.environ["PATH"]})

    home = proxy.root / "sandbox"
    assert (home / "file").read_text() == "hello"
    assert (home / "installed/greeting.txt").read_text() == "from pip"
    assert (home / "node_modules/@acme/greeting/greeting.txt").read_text() == "from npm"
    assert all(logins(each) == {None} for each in origins)
    proxy.stop()
    assert proxy.audit("request", decision="deny") == []


def test_each_provider_gets_its_secret_where_it_wants_it(proxy, coding):
    secrets = {name: put(proxy, name) for name in [*MODELS, "gitlab"]}
    guarded = make_secret()
    proxy.vaultctl("guard", "private", stdin=guarded)
    urls = [url for url, _, _ in MODELS.values()]
    session, anthropic, openai, gemini, gitlab = coding(
        dict.fromkeys([*(url.partition("/")[0] for url in urls), "gitlab.com"]),
        {"use": "gitlab-read", "repos": "acme/app"})
    prompt = json.dumps({"text": "why is ghp_" + make_secret()[4:40] + " refused?"}).encode()

    for url in urls:
        reply = session.request("POST", f"https://{url}", JSON, prompt)
        assert reply.status == 200
    for value in guarded, secrets["gitlab"]:
        reply = session.request("POST", f"https://{urls[0]}", JSON,
                                json.dumps({"text": value}).encode())
        assert reply.status == 200 and value.encode() not in anthropic.received
    assert len(anthropic.requests) == 3
    assert session.get("https://gitlab.com/api/v4/projects/acme%2Fapp").status == 200

    assert anthropic.requests[0].headers.get("x-api-key") == secrets["anthropic"]
    assert re.fullmatch(rb'{"text": "why is \*+ refused\?"}', anthropic.requests[0].body)
    assert logins(openai) == {f"Bearer {secrets['openai']}"}
    assert gemini.requests[0].headers.get("x-goog-api-key") == secrets["gemini"]
    assert gitlab.requests[0].headers.get("PRIVATE-TOKEN") == secrets["gitlab"]
    assert logins(gitlab) == {basic("oauth2", secrets["gitlab"])}
    assert session.env["ANTHROPIC_API_KEY"] == "vaultproxy-stand-in-anthropic"
    assert session.env["HF_HUB_DISABLE_XET"] == "1"


def test_reads_that_return_other_credentials_never_get_the_token(proxy, coding):
    put(proxy, "github")
    session, api = coding({"api.github.com": respond("{}")})

    for path in ("hooks", "hooks/1/deliveries", "secret-scanning/alerts", "actions/variables",
                 "environments/live/variables", "actions/runners/downloads", "import", "Hooks"):
        session.get(f"https://api.github.com/repos/acme/app/{path}")

    assert not any(request.headers.get("Authorization") for request in api.requests)


def test_a_setting_beside_use_does_not_open_what_a_preset_denies(make_proxy):
    proxy = make_proxy()
    proxy.write_policy([{"use": "huggingface", "action": "allow", "labels": ["private"]}])

    assert explain(proxy, "GET huggingface.co/api/models/gpt2/jwt") is None
    assert explain(proxy, "GET huggingface.co/api/models/gpt2") == "huggingface/hub"


def test_other_credentials_in_a_needed_reply_are_masked(proxy, coding):
    token = make_secret()

    def reply(value):
        return json.dumps([{"name": "app", "head": {"repo": dict.fromkeys(members, value)}}])

    def handler(exchange):
        exchange.respond(gzip.compress(reply(token).encode()), headers={"Content-Encoding": "gzip"})

    for preset in "github", "gitlab":
        put(proxy, preset)
    session, github, _ = coding({"api.github.com": handler, "gitlab.com": handler},
                                {"use": "gitlab-read", "repos": ["acme/app"]})

    def post(path, body):
        return session.request("POST", f"https://api.github.com{path}", body=json.dumps(body),
                               headers=JSON)

    masked = "*" * len(token)
    members = ["temp_clone_token"]
    assert session.get("https://api.github.com/repos/acme/app").text == reply(masked)
    assert session.get("https://api.github.com/repos/acme/app/pulls").text == reply(masked)
    assert post("/repos/acme/app/pulls", {}).text == reply(masked)
    members = ["runners_token", "import_url"]
    assert session.get("https://gitlab.com/api/v4/projects/acme%2Fapp").text == reply(masked)
    members = ["tempCloneToken"]
    assert post("/graphql", {"query": "{repository {tempCloneToken}}"}).text == reply(masked)
    assert post("/graphql", {"query": "{repository {x: #\n tempCloneToken}}"}).status >= 400
    assert len(github.requests) == 4


def github_api(exchange):
    url = "https://github.com/acme/app/pull/7"
    pull = {"id": "P", "number": 7, "title": "Mend it", "url": url, "state": "OPEN",
            "mergeStateStatus": "CLEAN"}
    repository = {"id": "R", "name": "app", "owner": {"login": "acme"}, "hasIssuesEnabled": True,
                  "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
    answers = {
        "createPullRequest": {"createPullRequest": {"pullRequest": pull}},
        "createIssue": {"createIssue": {"issue": {"url": url}}},
        "addComment": {"addComment": {"commentEdge": {"node": {"url": url}}}},
        "PullRequestForBranch": {"repository": {"pullRequests": {"nodes": []}}},
        "PullRequestList": {"repository": {"pullRequests": {"totalCount": 1, "nodes": [pull]}}},
        "PullRequestByNumber": {"repository": {"pullRequest": pull}},
        "__type": {},
        "": {"repository": repository},
    }
    data = next(data for word, data in answers.items() if word.encode() in exchange.body)
    exchange.respond(json.dumps({"data": data} if exchange.path == "/graphql" else {"login": "me"}),
                     headers=JSON)


@pytest.mark.clients
def test_gh_opens_a_pull_request_and_cannot_merge_it(proxy, coding):
    secret = put(proxy, "github")
    session, api = coding({"api.github.com": github_api})

    def gh(words, **options):
        # gh keeps its cache of answers in TMPDIR.
        done = session.run("gh", *words.split(), env={"TMPDIR": proxy.root, "GH_REPO": "acme/app"},
                           **options)
        return done.stdout + done.stderr

    session.run(*GIT, "init", "--initial-branch=agent/fix")
    session.run(*GIT, "remote", "add", "origin", "https://github.com/acme/app.git")
    assert gh("api user --jq .login") == "me\n"
    assert "Mend it" in gh("pr list")
    assert "/pull/7" in gh("pr create --head agent/fix --base main --title t --body b")
    gh("pr comment 7 --body done")
    gh("issue create --title t --body b")
    assert proxy.audit("request", decision="deny") == []
    assert "403" in gh("pr merge 7 --merge", status=1)

    proxy.wait_audit(decision="deny", rule="github-api/graphql")
    assert not any(b"mergePullRequest" in request.body for request in api.requests)
    assert logins(api) == {f"Bearer {secret}"}
