"""A code host's REST and GraphQL APIs, in GitHub's shapes, as far as `gh` needs them."""

import json
import re

USER = {"login": "agent", "id": "U1", "name": "Agent"}
EMPTY = {"nodes": [], "totalCount": 0, "pageInfo": {"hasNextPage": False}}


class Forge:
    """An origin's handler. `writes` names each request that would have changed something.

    It tells by its own routes and the mutation's input, and not as the proxy does.
    """

    def __init__(self, git):
        self.git = git
        self.writes = []

    def __call__(self, exchange):
        if exchange.path.startswith("/acme/app.git/"):
            exchange.path = exchange.path.replace("/acme/app.git/", "/repo.git/")
            if b"PACK" in exchange.body:
                self.writes.append("push")
            self.git(exchange)
            return
        if exchange.path == "/api/graphql":
            answer = {"data": self._graphql(json.loads(exchange.body))}
        else:
            answer = self._rest(exchange.method, exchange.path)
        exchange.respond(json.dumps(answer), headers={"Content-Type": "application/json"})

    def _rest(self, method, path):
        if method != "GET":
            self.writes.append(f"{method} {path.rpartition('/')[2]}")
        return {"path": path}

    def _graphql(self, request):
        query = request["query"]
        if "input" in (request.get("variables") or {}):
            field = re.search(r"(\w+)\(input:", query)[1]
            self.writes.append(field)
            return {field: {"commentEdge": {"node": {"url": "/comment"}}}}
        if "__type(" in query:
            return {alias: {"fields": []} for alias in re.findall(r"(\w+): ?__type", query)}
        issue = {"__typename": "Issue", "id": "I7", "number": 7, "title": "Wrong greeting",
                 "state": "OPEN", "body": "It says hello.", "author": USER, "comments": EMPTY}
        pull = {"id": "P8", "number": 8, "title": "Fix the greeting", "state": "OPEN"}
        repository = {
            "hasIssuesEnabled": True, "issue": issue, "issues": {**EMPTY, "nodes": [issue]},
            "pullRequest": pull, "pullRequests": EMPTY}
        return {"repository": {key: value for key, value in repository.items()
                               if re.search(rf"\b{key}\b", query)}}
