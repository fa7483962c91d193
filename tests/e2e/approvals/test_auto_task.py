"""A whole coding task with real clients, under `action: ask` and `action: auto`.

docs/internals/performance.md publishes the counts, and this test holds that page to them.
"""

from harness import SOURCE
from harness.approver import deciding
from harness.git import GitServer
from harness.services.forge import Forge
from harness.services.registries import wheel_index

PACKAGES = ["web", "templates", "validation", "database", "logs", "testing", "lint", "types"]
REPOSITORY = "repos/acme/app"

TASK = {
    "read the issue": [
        "gh issue list",
        "gh issue view 7",
        f"gh api {REPOSITORY}/issues/7/comments",
        f"gh api {REPOSITORY}/issues/7/timeline",
        "gh pr list",
    ],
    "clone": [
        "git clone https://$GH_HOST/acme/app.git .",
    ],
    "install packages": [
        "/usr/bin/python3 -m pip install --target ../packages --requirement file",
    ],
    "push and open a pull request": [
        "git switch --create agent/fix-7 && echo fixed >fix && git add fix && git commit -m Fix",
        "git fetch && git rebase origin/main",
        "git push --set-upstream origin agent/fix-7",
        f"gh api {REPOSITORY}/pulls -f head=agent/fix-7 -f base=main -f title='Fix the greeting'",
    ],
    "follow the checks and the review": [
        f"gh api {REPOSITORY}/commits/$(git rev-parse @)/check-runs",
        f"gh api {REPOSITORY}/actions/jobs/1/logs",
        "gh pr view 8",
        f"gh api {REPOSITORY}/pulls/8/comments",
    ],
    "revise and report": [
        "echo revised >fix && git commit --all -m Revise && git pull --rebase && git push",
        f"gh api {REPOSITORY}/commits/$(git rev-parse @)/check-runs",
        f"gh api {REPOSITORY}/pulls/8/comments/1/replies -f body=Done.",
        "gh issue comment 7 --body 'Fixed in #8.'",
    ],
}
# Each write as the origin names it, and the question that must come just before it.
WRITES = [
    ("push", "git push refs/heads/agent/fix-7"),
    ("POST pulls", "POST pulls"),
    ("push", "git push refs/heads/agent/fix-7"),
    ("POST replies", "POST replies"),
    ("addComment", "mutation addComment"),
]


def run_task(proxy, origin, action):
    """Returns the prompts of each step, and all prompts and writes in the order that they came."""
    (proxy.root / "forge").mkdir()
    git = GitServer(proxy.root / "forge")
    git.commit({"main": "\n".join(PACKAGES).encode()})
    forge = origin("forge.test", Forge(git))
    index = origin("index.test", wheel_index(PACKAGES))
    proxy.put("git", forge, git.password, basic="git")
    proxy.put("api", forge, env="GH_ENTERPRISE_TOKEN")
    session = proxy.serve([{**rule, "action": action} for rule in [
        forge.rule(paths=["/acme/app.git/**"], credential="git",
                   git={"fetch": "allow", "push": ["refs/heads/agent/*"]}),
        forge.rule(paths=["/api/graphql"], credential="api",
                   graphql={"query": "allow", "mutation": "allow"}),
        forge.rule(paths=["/api/v3/**"], credential="api"),
        index.rule(),
    ]])
    work = proxy.root / "sandbox" / "app"
    work.mkdir(parents=True)
    (work.parent / ".gitconfig").write_text("[user]\nname = Agent\nemail = agent@example.test\n")
    env = {"GH_HOST": forge.authority, "GH_REPO": "acme/app", "GH_NO_UPDATE_NOTIFIER": 1,
           "PIP_INDEX_URL": index.url("/simple"), "PIP_DISABLE_PIP_VERSION_CHECK": 1}
    events, prompts = forge.handler.writes, {}

    def approve(approval):
        named = approval["operation"] and f"{approval['operation']} {approval['name']}"
        events.append("asked: " + (named or f"{approval['method']} "
                                            f"{approval['url'].rpartition('/')[2]}"))
        prompts[step] += 1
        return "approve"

    with deciding(proxy, approve):
        for step, commands in TASK.items():
            prompts[step] = 0
            for command in commands:
                session.run("sh", "-c", command, env=env, cwd=work)
    assert git.git("show", "agent/fix-7:fix") == "revised\n"
    return prompts, events


def test_auto_asks_for_every_write_and_saves_the_published_share(make_proxy, origin):
    ask, _ = run_task(make_proxy().init(), origin, "ask")
    auto, events = run_task(make_proxy().init(), origin, "auto")

    assert events == [event for write, question in WRITES
                      for event in [f"asked: {question}", write]]

    page = (SOURCE / "docs/internals/performance.md").read_text()
    for step in TASK:
        assert f"| {step} | {ask[step]} | {auto[step]} |" in page, (ask, auto)
    asked, left = sum(ask.values()), sum(auto.values())
    assert f"{asked - left} of {asked} prompts ({1 - left / asked:.1%})" in page
    asked -= ask["install packages"]
    assert f"{asked - left} of {asked} ({1 - left / asked:.1%})" in page
