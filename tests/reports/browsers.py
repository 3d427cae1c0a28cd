"""Chromium and Firefox behind one small interface.

Playwright drives only its own build of Firefox, so the system's is driven by WebDriver BiDi.
"""

import base64
import itertools
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

CHROMIUM = shutil.which("chromium")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
WIDE = (1200, 900)
# Firefox would call its makers' services as it starts.
OFFLINE = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


class Chromium:
    def __init__(self, browser):
        self.browser = browser
        self.page = None

    def open(self, address, size=WIDE, **options):
        if self.page:
            self.page.close()
        self.requests, self.errors = [], []
        viewport = {"width": size[0], "height": size[1]}
        self.page = self.browser.new_page(offline=True, viewport=viewport, **options)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(address)

    def evaluate(self, expression):
        return self.page.evaluate(expression)

    def reload(self):
        self.page.reload()

    def screenshot(self):
        return self.page.screenshot()

    def pdf(self):
        return self.page.pdf(format="A4", print_background=False)


class Firefox:
    def __init__(self, socket):
        self.socket = socket
        self.numbers = itertools.count()
        self.requests, self.errors = [], []
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self.send("session.subscribe", events=events, contexts=[self.context])

    def send(self, method, **parameters):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while True:
            message = json.loads(self.socket.recv(timeout=60))
            if message.get("method") == "log.entryAdded":
                self.errors.append(message["params"]["text"])
            elif message.get("method") == "network.beforeRequestSent":
                self.requests.append(message["params"]["request"]["url"])
            elif message.get("id") == number:
                assert message["type"] == "success", message
                return message["result"]

    def in_tab(self, method, **parameters):
        return self.send(f"browsingContext.{method}", context=self.context, **parameters)

    def open(self, address, size=WIDE):
        self.in_tab("setViewport", viewport={"width": size[0], "height": size[1]})
        self.requests, self.errors = [], []
        self.in_tab("navigate", url=address, wait="complete")

    def evaluate(self, expression):
        answer = self.send(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then((x) => JSON.stringify(x ?? null))",
            target={"context": self.context},
            awaitPromise=True,
            userActivation=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def reload(self):
        self.in_tab("reload", wait="complete")

    def screenshot(self):
        return base64.b64decode(self.in_tab("captureScreenshot")["data"])

    def pdf(self):
        return base64.b64decode(self.in_tab("print", background=False)["data"])


@contextmanager
def chromium(_folder):
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=CHROMIUM))


@contextmanager
def firefox(profile):
    preferences = [
        f"user_pref({json.dumps(key)}, {json.dumps(on)});" for key, on in OFFLINE.items()
    ]
    (profile / "user.js").write_text("\n".join(preferences))
    command = [FIREFOX, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"ws://\S+", line) for line in process.stderr)
            address = next(filter(None, addresses))[0]
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.kill()
