"""Both hubs' APIs, as far as their clients use them, with listings of several pages."""

import hashlib


def hub_answers(files):
    def answer(request):
        entries = [
            (path, len(content), hashlib.sha256(content).hexdigest())
            for path, content in files.items()
        ]
        if request.route.endswith("/repo/tree"):
            entries = [(f"docs/{number}.md", 1, "") for number in range(200)] + entries
            page = entries[(int(request.query["PageNumber"]) - 1) * 200 :][:200]
            request.send(
                {
                    "Data": {
                        "Files": [
                            {"Path": p, "Type": "blob", "Size": n, "Sha256": h} for p, n, h in page
                        ]
                    }
                }
            )
        elif request.route.endswith("/repo"):
            request.send_file(files[request.query["FilePath"]])
        elif "/tree/" in request.route:
            number = int(request.query.get("cursor", 0))
            path, size, sha256 = entries[number]
            link = {
                "Link": f'<{request.server.url}{request.route}?cursor={number + 1}>; rel="next"'
            }
            item = {"type": "file", "path": path, "size": size, "oid": "0" * 40}
            request.send(
                [item | {"lfs": {"oid": sha256, "size": size, "pointerSize": 1}}],
                200,
                link if number + 1 < len(entries) else {},
            )
        elif "/resolve/" in request.route:
            content = files[request.route.partition("/resolve/")[2].partition("/")[2]]
            request.send_file(
                content,
                {"X-Repo-Commit": "1" * 40, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'},
            )
        else:
            request.send(status=404)

    return answer
