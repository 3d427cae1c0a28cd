"""Scripted answers of a chat endpoint."""

import base64
import io

from PIL import Image


def says(content, **more):
    choice = {"message": {"content": content}, "finish_reason": more.pop("finish_reason", "stop")}
    return lambda request: request.send({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}})


def refuses(status, message="no", **headers):
    return lambda request: request.send({"error": {"message": message}}, status, headers)


def parts(body):
    return body["messages"][0]["content"]


def prompt_of(body):
    return next(part["text"] for part in parts(body) if part["type"] == "text")


def pictures_of(body):
    uris = [part["image_url"]["url"] for part in parts(body) if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))) for uri in uris]
