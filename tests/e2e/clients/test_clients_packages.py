"""Package managers and Git LFS, against registries that nginx serves."""

import functools
import json
import os
import shutil

import pytest

from harness.git import GIT
from harness.services import registries


def test_pip(serve, site, sandbox, text):
    wheel = registries.publish_wheel(site, text)

    serve().run("/usr/bin/python3", "-m", "pip", "install", "--disable-pip-version-check",
                "--index-url", site.url("/simple/"), "--target", "installed", "greeting",
                env={"PIP_CONFIG_FILE": os.devnull})

    assert (sandbox / "installed/greeting.txt").read_text() == text
    site.wait_served(wheel)


@pytest.mark.clients
def test_uv(serve, site, sandbox, text, conda_forge):
    wheel = registries.publish_wheel(site, text)

    serve().run(conda_forge / "uv", "pip", "install", "--no-config", "--no-python-downloads",
                "--python", conda_forge / "python3.13", "--index-url", site.url("/simple/"),
                "--target", "installed", "greeting")

    assert (sandbox / "installed/greeting.txt").read_text() == text
    site.wait_served(wheel)


@pytest.mark.clients
def test_npm(serve, site, sandbox, text, conda_forge):
    tarball = registries.publish_npm_package(site, text)
    (sandbox / "package.json").write_text("{}")

    serve().run(conda_forge / "node", conda_forge / "npm", "install", "--no-audit", "--no-fund",
                "--no-update-notifier", "--registry", site.url("/npm/"), "@acme/greeting")

    assert (sandbox / "node_modules/@acme/greeting/greeting.txt").read_text() == text
    site.wait_served("/npm/@acme%2fgreeting")
    site.wait_served(tarball)


def apt_for(session, root, source):
    """An apt-get whose only source is SOURCE, and whose state is under ROOT."""
    for directory in "etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt":
        (root / directory).mkdir(parents=True)
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] {source}\n")
    # Only APT_CONFIG is read early enough to keep this machine's settings and hooks out.
    (root / "apt.conf").write_text(
        f'#include "{session.env["APT_CONFIG"]}";\nDir "{root}";\nAcquire::Retries "0";\n'
        f'Dir::State::status "{os.devnull}";\nAPT::Sandbox::User "root";\n')
    return functools.partial(session.run, "apt-get", env={"APT_CONFIG": root / "apt.conf"})


@pytest.mark.parametrize("suite", ["stable main", "/", "./"])
def test_apt(serve, site, sandbox, text, tmp_path, suite):
    deb = registries.publish_deb(site, text, tmp_path)
    session = serve()
    apt_get = apt_for(session, sandbox, f"{site.url('/debian')} {suite}")

    apt_get("update", "--error-on=any")
    apt_get("download", "greeting")

    assert text in session.run("dpkg-deb", "--field", os.path.basename(deb)).stdout
    site.wait_served(deb)


@pytest.mark.clients
def test_cargo(serve, site, sandbox, text):
    crate = registries.publish_crate(site, text)
    (sandbox / "lib.rs").touch()
    (sandbox / "Cargo.toml").write_text(
        '[package]\nname = "app"\nversion = "1.0.0"\n[lib]\npath = "lib.rs"\n'
        '[dependencies]\ngreeting = { version = "1", registry = "acme" }\n')

    serve().run("cargo", "vendor",
                env={"CARGO_REGISTRIES_ACME_INDEX": "sparse+" + site.url("/index/")})

    assert (sandbox / "vendor/greeting/greeting.txt").read_text() == text
    site.wait_served(crate)


@pytest.mark.clients
def test_go_modules(serve, site, sandbox, text):
    archive = registries.publish_go_module(site, text)

    serve().run("go", "mod", "download", "-modcacherw", "acme.test/greeting@latest",
                env={"GOPROXY": site.url("/go"), "GOSUMDB": "off", "GOTOOLCHAIN": "local"})

    assert (sandbox / "go/pkg/mod/acme.test/greeting@v1.0.0/greeting.txt").read_text() == text
    site.wait_served(archive)


def test_git_lfs(serve, site, origin, sandbox):
    def batch(exchange):
        request = json.loads(exchange.body)
        for item in request["objects"]:
            item["actions"] = {request["operation"]: {"href": site.url(f"/objects/{item['oid']}")}}
        exchange.respond(json.dumps({"objects": request["objects"]}),
                         headers={"Content-Type": "application/vnd.git-lfs+json"})

    backend = origin("backend.test", batch, tls=False, pinned=False)
    session = serve(f"""
        location = /lfs/objects/batch {{
            proxy_pass http://127.0.0.1:{backend.port};
            proxy_http_version 1.1;
        }}
        location /objects/ {{ dav_methods PUT; create_full_put_path on; }}""")
    content, work = os.urandom(5 << 20), sandbox / "work"
    session.run(*GIT, "lfs", "install", "--skip-repo")
    session.run(*GIT, "config", "--global", "lfs.url", site.url("/lfs"))
    session.run(*GIT, "config", "--global", "lfs.locksverify", "false")
    session.run(*GIT, "init", "--bare", "--initial-branch=main", "remote.git")
    session.run(*GIT, "init", "--initial-branch=main", work)
    (work / "large.bin").write_bytes(content)

    for command in (["lfs", "track", "*.bin"], ["add", "."], ["commit", "--message=Add"],
                    ["push", sandbox / "remote.git", "main"]):
        session.run(*GIT, *command, cwd=work)
    shutil.rmtree(work)
    session.run(*GIT, "clone", "remote.git", "clone")

    (stored,) = (site.files / "objects").iterdir()
    assert stored.read_bytes() == content
    assert (sandbox / "clone/large.bin").read_bytes() == content
    site.wait_served(f"/objects/{stored.name}", 201)
    site.wait_served(f"/objects/{stored.name}", 200)
