"""Real toolchains under an ordinary user's home, and Chromium, in `vaultproxy run` with no flag."""

import os
import shutil

import pytest

from harness.services import registries

pytestmark = pytest.mark.clients


@pytest.fixture
def served(user, site):
    site.start("")
    user.put("site", site, site.secret)
    user.start(profiles={"default": {"rules": [site.rule(credential="site")],
                                     "sandbox": {"keep_home": "project"}}})
    return user


def test_chromium_trusts_the_ca(served, site, text):
    site.publish("/index.html", f"<p>{text}</p>")
    load = ("chromium --headless --no-sandbox --disable-gpu --disable-background-networking "
            f"--disable-component-update --dump-dom {site.url('/')}")

    assert text not in served.sh(f"rm -r ~/.pki; {load} || true", timeout=120).stdout
    assert site.requests == []

    assert text in served.sh(load, timeout=120).stdout


def test_nvms_node_installs_a_package(served, site, text, conda_forge):
    tarball = registries.publish_npm_package(site, text)
    prefix = served.house / ".nvm/versions/node/v24"
    shutil.copytree(conda_forge.parent / "lib/node_modules/npm", prefix / "lib/node_modules/npm")
    (prefix / "bin").mkdir()
    shutil.copy(conda_forge / "node", prefix / "bin")
    for library in (conda_forge.parent / "lib").glob("*.so*"):
        shutil.copy(library, prefix / "lib", follow_symlinks=False)
    (prefix / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    (served.work / "package.json").write_text("{}")
    served.env["PATH"] = f"{prefix}/bin{os.pathsep}{served.env['PATH']}"

    done = served.sh(f"""npm install --silent --no-audit --no-update-notifier \
        --registry {site.url("/npm/")} @acme/greeting
        test -d ~/.npm/_cacache; node -p process.execPath""", timeout=120)

    assert done.stdout == f"{prefix}/bin/node\n"
    assert (served.work / "node_modules/@acme/greeting/greeting.txt").read_text() == text
    site.wait_served(tarball)
