"""GitHub, GitLab and Docker Hub in their documented shapes, as far as their clients need them."""

import hashlib
import io
import json
import re
import urllib.parse
import zipfile

from .. import JSON, make_secret

LFS = {"Content-Type": "application/vnd.git-lfs+json"}
TIME = "2026-01-01T00:00:00Z"
LOG = "the build failed\n"


def signed(host, path):
    return (f"https://{host}{path}?X-Amz-Credential=AKIA{make_secret()[-16:].upper()}%2Fs3"
            f"&token={make_secret()}")


def zipped(name, text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, text)
    return file.getvalue()


def first(routes, path):
    return next((value for pattern, value in routes.items() if re.search(pattern, path)), None)


class GitHub:
    """`api`, `lfs` and `storage` are handlers. `mutations` names those that were run."""

    STORAGE = ["codeload.github.com", "release-assets.githubusercontent.com",
               "results-receiver.actions.githubusercontent.com",
               "productionresultssa7.blob.core.windows.net", "github-cloud.githubusercontent.com",
               "github-cloud.s3.amazonaws.com", "lfs.github.com"]

    def __init__(self):
        self.mutations, self.objects = [], {}
        self.token = make_secret()

    def api(self, exchange):
        if exchange.path == "/graphql":
            return exchange.respond(json.dumps({"data": self._graphql(json.loads(exchange.body))}),
                                    headers=JSON)
        host = first(dict(zip(["/tarball", "/releases/assets/", r"/runs/\d+/logs", "/logs$|/zip$"],
                              self.STORAGE)), exchange.path)
        if host:
            return exchange.respond(status=302, headers={"Location": signed(host, exchange.path)})
        headers = dict(JSON)
        if match := re.fullmatch(r"/repos/(\w+)/app/(labels|hooks)", exchange.path):
            headers["Link"] = (f"<https://api.github.com/repositories/{len(match[1])}/{match[2]}"
                               '?page=2>; rel="next"')
        exchange.respond(json.dumps(self._rest(exchange)), headers=headers)

    def _rest(self, exchange):
        api = "https://api.github.com/repos/acme/app"
        job = {"id": 6, "run_id": 5, "name": "build", "status": "completed",
               "conclusion": "failure", "steps": [{"name": "make", "number": 1}]}
        return first({
            "/labels$": [{"name": exchange.path, "temp_clone_token": self.token}],
            "/search/": {"total_count": 1, "items": [{
                "number": 7, "title": "Found it", "path": "found.c", "repository_url": api}]},
            "/caches$": {"total_count": 1, "actions_caches": [{"id": 1, "key": exchange.query}]},
            "/runs/5/jobs": {"total_count": 1, "jobs": [job]},
            "/jobs/6$": job,
            "/artifacts$": {"artifacts": [
                {"name": "out", "archive_download_url": f"{api}/actions/artifacts/3/zip"}]},
            "/runs/5$": {"id": 5, "workflow_id": 2, "status": "completed", "created_at": TIME,
                         "jobs_url": f"{api}/actions/runs/5/jobs"},
            "/releases/tags/": {"id": 1, "tag_name": "v1", "tarball_url": f"{api}/tarball/v1",
                                "assets": [{"name": "tool", "url": f"{api}/releases/assets/9"}]},
            "": {"login": "me", "id": 2, "name": "CI"},
        }, exchange.path)

    def _graphql(self, request):
        query = request["query"]
        url = "https://github.com/acme/app/pull/7"
        item = {"id": "P", "url": url}
        if query.lstrip().startswith("mutation"):
            field = re.search(r"(\w+)\(input:", query)[1]
            self.mutations.append(field)
            return {field: {"createIssue": {"issue": item},
                            "createPullRequest": {"pullRequest": item}}.get(field, {})}
        if "__type(" in query:
            return {alias: {} for alias in re.findall(r"(\w+): ?__type", query)}
        repository = {"id": "R", "name": "app", "owner": {"login": "acme"}, "release": None,
                      "hasIssuesEnabled": True, "viewerPermission": "WRITE",
                      "defaultBranchRef": {"name": "main"}, "pullRequests": {"nodes": []},
                      "pullRequest": {**item, "number": 7}}
        return {"repository": {key: value for key, value in repository.items()
                               if re.search(rf"\b{key}\b", query)}}

    def lfs(self, exchange):
        if exchange.path.endswith("/locks/verify"):
            return exchange.respond("{}", headers=LFS)
        batch = json.loads(exchange.body)
        for item in batch["objects"]:
            path = f"/media/{item['oid']}"
            item["actions"] = {"download": {"href": signed(self.STORAGE[4], path)}}
            if batch["operation"] == "upload":
                item["actions"] = {
                    "upload": {"href": signed(self.STORAGE[5], path), "header": {
                        "Authorization": f"AWS4-HMAC-SHA256 {self.token}", "x-amz-date": TIME}},
                    "verify": {"href": f"https://lfs.github.com{path}/verify",
                               "header": {"Authorization": f"RemoteAuth {self.token}"}}}
        exchange.respond(json.dumps({"objects": batch["objects"]}), headers=LFS)

    def storage(self, exchange):
        if exchange.method != "GET" and self.token not in exchange.headers.get("Authorization"):
            return exchange.respond(status=403)
        if exchange.method == "PUT":
            self.objects[exchange.path] = exchange.body
        is_zip = re.search(r"/runs/\d+/logs|/zip$", exchange.path)
        exchange.respond(
            zipped("build/1_make.txt", LOG) if is_zip else self.objects.get(exchange.path, LOG),
            headers={"Content-Disposition": "attachment; filename=app.tar.gz"})


def gitlab(exchange):
    path = urllib.parse.unquote(exchange.path)
    user = {"id": 1, "username": "me", "name": "Me"}
    item = {"id": 70, "iid": 7, "project_id": 42, "source_project_id": 42, "target_project_id": 42,
            "title": "Mend it", "state": "opened", "author": user, "created_at": TIME,
            "updated_at": TIME, "references": {"full": "acme/app!7"}, "labels": [],
            "time_stats": {}, "milestone": {"title": "v1"}, "assignees": [], "issue_type": "issue",
            "web_url": "https://gitlab.com/acme/app/-/issues/7", "source_branch": "agent/fix"}
    pipeline = {"id": 5, "project_id": 42, "status": "failed", "ref": "main", "sha": "ab" * 20,
                "created_at": TIME, "updated_at": TIME, "user": user}
    job = {"id": 6, "name": "build", "stage": "test", "status": "failed", "pipeline": pipeline}
    if path.endswith("/trace"):
        return exchange.respond(LOG)
    answer = first({
        "/users$": [user], "/user$": user, r"/jobs/\d+$": job, "/jobs$": [job],
        r"/pipelines/\w+$": pipeline, "/pipelines$": [pipeline],
        "/(issues|merge_requests)$": [item] if exchange.method == "GET" else item,
        r"/(issues|merge_requests)/\d+$": item, "/notes$": [] if exchange.method == "GET" else item,
        "/(bridges|variables|labels|releases|versions|discussions)$": [],
        "/commits/": {"id": "ab" * 20, "last_pipeline": pipeline},
        "": {"id": 42, "path": "app", "path_with_namespace": "acme/app", "default_branch": "main",
             "issues_enabled": True, "merge_requests_enabled": True, "namespace": {"path": "acme"},
             "issues_access_level": "enabled", "merge_requests_access_level": "enabled",
             "web_url": "https://gitlab.com/acme/app",
             "http_url_to_repo": "https://gitlab.com/acme/app.git"},
    }, path)
    exchange.respond(json.dumps(answer), headers=JSON)


class DockerHub:
    """One handler for the token service, the registry and its storage."""

    HOSTS = ["index.docker.io", "auth.docker.io", "production.cloudflare.docker.com"]

    def __init__(self):
        self.token = make_secret()
        self.config = b'{"architecture":"amd64","os":"linux","rootfs":{"type":"layers"}}'
        self.digest = "sha256:" + hashlib.sha256(self.config).hexdigest()

    def __call__(self, exchange):
        kind = "application/vnd.oci.image.manifest.v1+json"
        if exchange.path == "/token":
            exchange.respond(json.dumps({"token": self.token}), headers=JSON)
        elif exchange.path == "/data":
            exchange.respond(self.config)
        elif exchange.headers.get("Authorization") != f"Bearer {self.token}":
            exchange.respond(status=401, headers={"WWW-Authenticate": (
                'Bearer realm="https://auth.docker.io/token",service="registry.docker.io"')})
        elif "/blobs/" in exchange.path:
            exchange.respond(status=307, headers={"Location": signed(self.HOSTS[2], "/data")})
        else:
            exchange.respond(json.dumps({
                "schemaVersion": 2, "mediaType": kind, "layers": [], "tags": ["12"],
                "config": {"mediaType": "application/vnd.oci.image.config.v1+json",
                           "digest": self.digest, "size": len(self.config)},
            }), headers={"Content-Type": kind})
