"""A review page in headless Chromium, worked with real mouse and key events."""

import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SETTLED = """() => document.getElementById('image-name').textContent && !document.querySelector('[aria-busy=true]')
    && document.getElementById('saved').textContent !== 'Saving…'"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@contextmanager
def command(result, *options):
    """`pgreg review` as a process of its own, and the address that it prints."""
    call = [sys.executable, "-m", "itk_pgreg", "review", os.fspath(result), "--no-browser", *options]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


class Tab:
    """`errors` has whatever the page has thrown, and whatever its security policy has refused."""

    def __init__(self, browser, address, width=1280, height=720, **options):
        self.page, self.errors = browser.new_page(viewport={"width": width, "height": height}, **options), []
        self.page.set_default_timeout(30_000)
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("console", lambda line: "Security Policy" in line.text and self.errors.append(line.text))
        self.page.goto(address)
        self.settle()

    def until(self, function):
        """Playwright's own wait evaluates text inside the page, which the page's policy forbids."""
        loop = f"""async () => {{
            const end = performance.now() + 30000, holds = {function};
            do await new Promise(requestAnimationFrame); while (!holds() && performance.now() < end);
            return Boolean(holds());
        }}"""
        assert self.page.evaluate(loop), (function, self.errors)

    def settle(self):
        self.until(SETTLED)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def answer(self, text):
        self.page.keyboard.type(text)
        self.press("Enter")

    def click(self, x, y, shift=False):
        self.page.keyboard.down("Shift") if shift else None
        self.page.mouse.click(x, y)
        self.page.keyboard.up("Shift") if shift else None
        self.settle()

    def drag(self, start, end, button="left"):
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up(button=button)
        self.settle()

    def wheel(self, at, amount):
        self.page.mouse.move(*at)
        self.page.mouse.wheel(0, amount)
        self.page.evaluate("() => new Promise(requestAnimationFrame)")
        self.settle()

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def show(self, image):
        self.page.fill("#search", image)
        self.press("Enter")
        self.page.fill("#search", "")
        self.press("Escape")
        assert self.text("#image-name") == image

    def screen_of(self, place, pane=0):
        """Where the page believes that a place lies. Tests of that belief look at `pixels` instead."""
        return self.page.evaluate(
            """async ([place, number]) => {
                const pane = (await import('./static/stage.js')).panes[number], box = pane.canvas.getBoundingClientRect();
                const [x, y] = pane.camera.toScreen(place);
                return [x + box.x, y + box.y];
            }""",
            [list(map(float, place)), pane],
        )

    def pixels(self, pane=0):
        """A screenshot ``(height, width, 3)`` of a pane, and where its corner lies in the page."""
        box = {key: round(value) for key, value in self.page.locator("#panes canvas").nth(pane).bounding_box().items()}
        shot = Image.open(io.BytesIO(self.page.screenshot(clip=box))).convert("RGB")
        return np.asarray(shot).astype(int), np.array([box["x"], box["y"]])
