"""Package registries as static files. Each has one package, which holds the given TEXT."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from ..process import clean_environment, run


def _zip(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return output.getvalue()


def _tarball(files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return output.getvalue()


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _wheel_files(package, text):
    """By path: the page in the index /simple/, and the wheel, which installs PACKAGE.txt."""
    info = f"{package}-1.0.dist-info"
    files = {
        f"{package}.txt": text,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    wheel, name = _zip(files), f"{package}-1.0-py3-none-any.whl"
    page = f'<!DOCTYPE html><a href="/wheels/{name}#sha256={_sha256(wheel)}">{name}</a>'
    return {f"/simple/{package}/index.html": page, f"/wheels/{name}": wheel}


def publish_wheel(site, text):
    """The index /simple/ has `greeting`, which installs greeting.txt. Returns the wheel's path."""
    for path, content in _wheel_files("greeting", text).items():
        site.publish(path, content)
    return path


def wheel_index(packages):
    """An origin's handler whose index /simple/ has these PACKAGES."""
    files = {path.removesuffix("index.html"): content for package in packages
             for path, content in _wheel_files(package, package).items()}
    return lambda exchange: exchange.respond(files[exchange.path],
                                             headers={"Content-Type": "text/html"})


def publish_npm_package(site, text):
    """The registry /npm/ has `@acme/greeting`, with greeting.txt. Returns the tarball's path."""
    manifest = {"name": "@acme/greeting", "version": "1.0.0"}
    tarball = _tarball({"package/package.json": json.dumps(manifest), "package/greeting.txt": text})
    path = "/tarballs/@acme/greeting/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    dist = {"tarball": site.url(path), "integrity": f"sha512-{digest}"}
    site.publish(path, tarball)
    site.publish("/npm/@acme/greeting", json.dumps({
        "name": manifest["name"], "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": dist}}}))
    return path


def publish_crate(site, text):
    """The sparse index /index/ has `greeting`, with greeting.txt. Returns the crate's path."""
    crate = _tarball({
        "greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
        "greeting-1.0.0/src/lib.rs": "",
        "greeting-1.0.0/greeting.txt": text,
    })
    path = "/crates/greeting/1.0.0/download"
    site.publish(path, crate)
    site.publish("/index/config.json", json.dumps({"dl": site.url("/crates")}))
    site.publish("/index/gr/ee/greeting", json.dumps({
        "name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": _sha256(crate)}))
    return path


def publish_go_module(site, text):
    """The module proxy /go has `acme.test/greeting`, with greeting.txt. Returns the zip's path."""
    module, versions = "module acme.test/greeting\n", "/go/acme.test/greeting/@v"
    site.publish(f"{versions}/list", "v1.0.0\n")
    site.publish(f"{versions}/v1.0.0.info", json.dumps({"Version": "v1.0.0"}))
    site.publish(f"{versions}/v1.0.0.mod", module)
    site.publish(f"{versions}/v1.0.0.zip", _zip({
        "acme.test/greeting@v1.0.0/go.mod": module,
        "acme.test/greeting@v1.0.0/greeting.txt": text}))
    return f"{versions}/v1.0.0.zip"


def publish_deb(site, text, scratch):
    """/debian has `greeting`, described by TEXT, in `stable main` and flat. Returns its path."""
    control = ("Package: greeting\nVersion: 1.0\nArchitecture: all\n"
               f"Maintainer: Test <test@example.test>\nDescription: {text}\n")
    tree, name = scratch / "greeting", "greeting_1.0_all.deb"
    (tree / "DEBIAN").mkdir(parents=True)
    (tree / "DEBIAN").chmod(0o755)
    (tree / "DEBIAN/control").write_text(control)
    run(["dpkg-deb", "--build", tree, scratch / name], env=clean_environment(scratch))
    deb = (scratch / name).read_bytes()
    index = f"{control}Filename: {name}\nSize: {len(deb)}\nSHA256: {_sha256(deb)}\n".encode()
    site.publish(f"/debian/{name}", deb)
    layouts = {"/debian/dists/stable": "main/binary-all/Packages", "/debian": "Packages"}
    for suite, packages in layouts.items():
        site.publish(f"{suite}/{packages}", index)
        site.publish(f"{suite}/Release", "Date: Thu, 01 Jan 2015 00:00:00 UTC\n"
                     f"SHA256:\n {_sha256(index)} {len(index)} {packages}\n")
    return f"/debian/{name}"
