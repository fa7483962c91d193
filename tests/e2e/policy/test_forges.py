"""The presets for GitHub, GitLab and Docker Hub, with plain requests and with their own clients."""

import json
import os
import shlex
import urllib.parse

import pytest

from harness import JSON
from harness.git import GIT
from harness.services.hubs import LFS, LOG, DockerHub, GitHub, gitlab
from harness.services.providers import TOP, basic, forge, logins, put

API = "https://api.github.com"
GITLAB = [{"use": f"gitlab-{part}", "repos": "acme/app"} for part in ("read", "push", "api")]


@pytest.fixture
def github(proxy, coding, tmp_path):
    hub = GitHub()
    hub.secret = put(proxy, "github")
    git = forge(tmp_path)[1]
    hub.session, hub.api_origin, hub.git_origin, *hub.stores = coding({
        "api.github.com": hub.api,
        "github.com": lambda exchange: (hub.lfs if "/lfs/" in exchange.path else git)(exchange),
        **dict.fromkeys(hub.STORAGE, hub.storage)})
    return hub


def test_pages_and_searches_get_the_token_only_for_the_named_repository(proxy, github):
    session, api = github.session, github.api_origin

    def login_for(target):
        reply = session.get(API + target)
        assert github.token not in reply.text or not api.requests[-1].headers.get("Authorization")
        return api.requests[-1].headers.get("Authorization") if reply.status == 200 else "refused"

    def search(terms):
        return login_for("/search/issues?q=" + urllib.parse.quote_plus(terms))

    bearer = f"Bearer {github.secret}"
    assert login_for("/repositories/4/labels?page=2") == "refused"
    assert login_for("/repos/acme/app/labels") == bearer
    assert login_for("/repositories/4/labels?page=2") == bearer
    assert api.targets[-1] == "/repositories/4/labels?page=2"
    assert login_for("/repositories/4/hooks") is None
    assert login_for("/repos/other/app/labels") is None
    assert login_for("/repositories/5/labels?page=2") is None
    for target in "44/labels", "4/labels/..%2F..%2F5", "4/labels%2F..%2Fhooks":
        assert login_for(f"/repositories/{target}") == "refused", target
    assert session.request("POST", f"{API}/repositories/4/issues", JSON, "{}").status == 403
    other = proxy.session("coding", param="repo=acme/app")
    assert other.get(f"{API}/repositories/4/labels").status == 403

    for terms in "author:@me repo:acme/app", '( a OR "b c" ) repo:acme/app type:issue':
        assert search(terms) == bearer, terms
    assert search("bug repo:other/app") is None
    for terms in ("bug", "a OR repo:acme/app", "repo:acme/app repo:acme/secret", "-repo:acme/app",
                  "NOT repo:acme/app", "repo:acme/app ORG:acme", '"a repo:acme/app b"',
                  "(a repo:acme/app )", "repo:acme/app (a)OR(b)", "repo:acme/app\nOR a",
                  'repo:acme/app "(" OR b ")"', "repo:acme/app ) OR ( b", "repo:acme/app/x",
                  "repo:acme/app @acme", "repo:acme/app (@acme/secret)", "-label:  repo:acme/app",
                  "-label:a, repo:acme/app", "-\u201ca repo:acme/app b\u201d"):
        assert search(terms) == "refused", terms
    assert login_for("/search/issues?q=repo:acme/app&q=secret") == "refused"
    assert login_for("/repos/acme/app/actions/caches?key=foo") == bearer
    assert api.targets[-1].endswith("?key=foo")

    review = ("mutation PullRequestReviewAdd($input:AddPullRequestReviewInput!)"
              "{addPullRequestReview(input:$input){clientMutationId}}")
    for event, status in ("COMMENT", 200), ("APPROVE", 403):
        assert session.request("POST", f"{API}/graphql", JSON, json.dumps(
            {"query": review, "variables": {"input": {"event": event}}})).status == status
        assert session.request("POST", f"{API}/repos/acme/app/pulls/7/reviews", JSON,
                               json.dumps({"event": event})).status == status


def test_a_pass_beside_use_adds_to_the_presets_own(proxy):
    proxy.write_policy([{"use": "github-read", "repos": "acme/app", "pass": {"query": "token"}}])
    for query, status in ("key=a", 0), ("token=a", 0), ("access_token=a", 1):
        proxy.vaultproxy("explain", "--profile", "default", "GET",
                         f"{API}/repos/acme/app/actions/caches?{query}", status=status)


def test_downloads_and_lfs_reach_only_the_urls_that_github_gave(github):
    session = github.session
    for path in "tarball/v1", "releases/assets/9", "actions/jobs/6/logs":
        assert session.curl("-fL", f"{API}/repos/acme/app/{path}").stdout == LOG
    assert all(logins(store) <= {None} for store in github.stores)
    assert session.get("https://codeload.github.com/a/b?token=mine").status == 403

    def batch(repository, operation):
        return session.request(
            "POST", f"https://github.com/{repository}.git/info/lfs/objects/batch", LFS,
            json.dumps({"operation": operation, "objects": [{"oid": "ab", "size": 4}]}))

    assert batch("other/app", "upload").status == 403
    actions = json.loads(batch("acme/app", "upload").text)["objects"][0]["actions"]
    for method, action in ("PUT", actions["upload"]), ("POST", actions["verify"]):
        assert session.request(method, action["href"], action["header"], "data").status == 200
    actions = json.loads(batch("other/app", "download").text)["objects"][0]["actions"]
    assert session.get(actions["download"]["href"]).text == "data"


def test_a_gitlab_jobs_log_and_an_image_can_be_read(proxy, coding):
    put(proxy, "gitlab")
    hub = DockerHub()
    session, *_, store = coding({"gitlab.com": gitlab, **dict.fromkeys(hub.HOSTS, hub)}, *GITLAB)
    for path, status in {"acme%2Fapp/jobs/6": 200, "acme%2Fapp/jobs/6/trace": 200,
                         "other%2Fapp/jobs/6": 403, "acme%2Fapp/pipelines/5/variables": 403,
                         "42/variables": 403}.items():
        assert session.get(f"https://gitlab.com/api/v4/projects/{path}").status == status, path
    blob = f"https://index.docker.io/v2/library/debian/blobs/{hub.digest}"
    login = {"Authorization": f"Bearer {hub.token}"}
    assert session.get(session.get(blob, login).headers.get("Location"), login).body == hub.config
    assert logins(store) == {None}
    assert session.request("PUT", blob, login, "x").status == 403


@pytest.fixture
def typed(proxy):
    """typed(session, line) runs a current client, and gives all that it printed."""
    programs = TOP / "build/forge-clients/bin"
    assert programs.is_dir(), f"{programs} is missing: `scripts/test clients` makes it"

    def run(session, line, **options):
        env = {"PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": proxy.root}
        done = session.run("env", *shlex.split(line), env=env, **options)
        return done.stdout + done.stderr
    return run


def denials(proxy):
    return [(line["host"], line["path"]) for line in proxy.audit("request", decision="deny")]


@pytest.mark.clients
def test_gh_does_a_days_work(proxy, github, typed):
    def gh(words, **options):
        return typed(github.session, f"gh {words}", **options)

    typed(github.session, "git clone https://github.com/acme/app.git .")
    assert "/repositories/4/labels" in gh("api --paginate repos/acme/app/labels")
    gh("issue create --title t --body b --assignee me")
    gh("pr create --head agent/fix --base main --title t --body b --reviewer me --assignee me")
    gh("pr review 7 --comment --body fine")
    assert "Found it" in gh("search issues --repo acme/app wrong greeting")
    assert "Found it" in gh("search prs --repo acme/app --state open greeting")
    assert "found.c" in gh("search code --repo acme/app greeting --json path")
    assert "key=foo" in gh("cache list --key foo")
    assert LOG in gh("run view 5 --log")
    assert LOG in gh("api repos/acme/app/actions/jobs/6/logs")
    gh("run download 5")
    gh("release download v1")
    gh("release download v1 --archive tar.gz")
    for name in "out/build/1_make.txt", "tool", "app.tar.gz":
        assert (proxy.root / "sandbox" / name).read_text() == LOG
    assert denials(proxy) == []
    assert "403" in gh("pr review 7 --approve", status=1)
    assert "403" in gh("search issues greeting", status=1)

    assert sorted(github.mutations) == [
        "addPullRequestReview", "createIssue", "createPullRequest", "replaceActorsForAssignable",
        "replaceActorsForAssignable", "requestReviewsByLogin"]
    assert logins(github.api_origin) == {f"Bearer {github.secret}"}
    assert all(logins(store) <= {None} for store in github.stores)


@pytest.mark.clients
def test_git_lfs_pushes_and_pulls(proxy, github, typed):
    def git(words):
        typed(github.session, f"{shlex.join(GIT)} {words}")

    home = proxy.root / "sandbox"
    content = os.urandom(300_000)
    git("lfs install")
    git("clone https://github.com/acme/app.git one")
    git("-C one lfs track *.bin")
    (home / "one/model.bin").write_bytes(content)
    git("-C one add .")
    git("-C one commit -m model")
    git("-C one push origin HEAD:agent/model")
    git("clone --branch agent/model https://github.com/acme/app.git two")

    assert (home / "two/model.bin").read_bytes() == content
    assert list(github.objects.values()) == [content] and len(github.stores[-1].requests) == 1
    assert logins(github.git_origin) == {basic("x-access-token", github.secret)}
    assert denials(proxy) == []


@pytest.mark.clients
def test_glab_does_a_days_work(proxy, coding, typed):
    secret = put(proxy, "gitlab")
    session, server = coding({"gitlab.com": gitlab}, *GITLAB)
    session.run(*GIT, "init", "--initial-branch=main")
    session.run(*GIT, "commit", "--allow-empty", "-m", "work")
    session.run(*GIT, "remote", "add", "origin", "https://gitlab.com/acme/app.git")

    for words, expected in {
        "ci trace 6": LOG, "ci trace build": LOG, "ci list": "failed", "ci get": "build",
        "issue list": "Mend it", "issue view 7": "Mend it", "issue note 7 -m done": "/7",
        "issue create -t t -d d --yes --assignee me": "/7", "issue close 7": "Closed",
        "mr list": "Mend it", "mr view 7": "Mend it", "mr note 7 -m done": "/7",
        "mr create -t t -d d -s agent/fix -b main --yes --reviewer me": "/7",
        "mr update 7 --title new": "/7", "release list": "", "label list": "",
    }.items():
        assert expected in typed(session, f"glab {words}"), words
    assert denials(proxy) == []
    assert "403" in typed(session, "glab variable list", status=1)
    assert {request.headers.get("PRIVATE-TOKEN") for request in server.requests} == {secret}


@pytest.mark.clients
def test_crane_pulls_and_cannot_delete(proxy, coding, typed):
    hub = DockerHub()
    session, registry, _, store = coding(dict.fromkeys(hub.HOSTS, hub))

    assert "12" in typed(session, "crane ls debian")
    assert "amd64" in typed(session, "crane config debian:12")
    typed(session, "crane pull debian:12 debian.tar")
    assert denials(proxy) == [] and logins(store) == {None}
    typed(session, "crane delete debian:12", status=1)
    assert {request.method for request in registry.requests} <= {"GET", "HEAD"}
