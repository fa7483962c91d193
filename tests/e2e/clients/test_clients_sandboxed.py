"""Real tools inside `vaultproxy run`."""

import pytest

from harness.services import registries


@pytest.fixture
def inside(proxy, sandbox, conda_forge):
    """Runs a script on Node.js in a sandbox that can read both."""
    def start(script, *arguments):
        flags = ["--ro", conda_forge.parent]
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
