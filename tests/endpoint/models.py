"""Scripted answers of a chat endpoint."""

import base64
import io
import json

from PIL import Image


def says(content, **more):
    choice = {"message": {"content": content}, "finish_reason": more.pop("finish_reason", "stop")}
    return lambda request: request.send(
        {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}
    )


def refuses(status, message="no", **headers):
    return lambda request: request.send({"error": {"message": message}}, status, headers)


def parts(body):
    return body["messages"][0]["content"]


def prompt_of(body):
    return next(part["text"] for part in parts(body) if part["type"] == "text")


def pictures_of(body):
    uris = [part["image_url"]["url"] for part in parts(body) if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))) for uri in uris]


CHECKS = [
    {"id": "1", "dimension": "subject", "question": "Is there a square?"},
    {"id": "2", "dimension": "attribute", "question": "Is it red?", "parents": ["1"]},
]


def observer(request):
    """Writes CHECKS, and sees whether the picture is red."""
    if not (pictures := pictures_of(request.body)):
        return says(f"<think>{{}}</think>```json\n{json.dumps({'checks': CHECKS})}\n```")(request)
    is_red = pictures[-1].convert("RGB").getpixel((0, 0))[2] < 100
    if "yes or no" in prompt_of(request.body):
        return says("Yes." if is_red else "No, it is blue.")(request)
    verdicts = [
        {"id": 1, "verdict": "pass"},
        {"id": 2, "verdict": "pass" if is_red else "fail", "evidence": "颜色"},
    ]
    return says(json.dumps({"verdicts": verdicts}))(request)
