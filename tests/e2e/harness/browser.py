"""Debian's Chromium, headless, and unable to reach anything but loopback."""
import contextlib
import os

import pytest

from .system import need, until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage""".split()
# Every name under .localhost and .test is loopback, and has cookies of its own. Only the former get
# the Sec-Fetch headers, as HTTPS does. One browser can so be all four kinds at once.
RESOLVER = "MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
ALL_ON, NO_SCRIPTS, NO_COOKIES, NEITHER = KINDS = (
    "all-on.localhost",
    "no-scripts.test",
    "no-cookies.test",
    "neither.localhost",
)
BLOCKED = {"javascript": [NO_SCRIPTS, NEITHER], "cookies": [NO_COOKIES, NEITHER]}


class Browser:
    def __init__(self):
        program, driver = need("chromium"), need("chromedriver")
        if os.environ.get("CI"):
            import selenium.webdriver as webdriver
        else:
            webdriver = pytest.importorskip("selenium.webdriver")
        options = webdriver.ChromeOptions()
        options.binary_location = program
        options.ignore_local_proxy_environment_variables()
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_argument(f"--host-resolver-rules={RESOLVER}")
        exceptions = {
            setting: {f"[*.]{host},*": {"setting": 2} for host in hosts}
            for setting, hosts in BLOCKED.items()
        }
        preferences = {"profile.content_settings.exceptions": exceptions}
        options.add_experimental_option("prefs", preferences)
        self.driver = webdriver.Chrome(
            service=webdriver.chrome.service.Service(driver), options=options
        )

    def close(self):
        self.driver.quit()

    def open(self, url):
        """In a new tab, with no wait for it to load."""
        created = self.driver.execute_cdp_cmd("Target.createTarget", {"url": url})
        return Tab(self.driver, created["targetId"])


class Tab:
    def __init__(self, driver, handle):
        self._driver, self.handle = driver, handle

    @property
    def driver(self):
        if self._driver.current_window_handle != self.handle:
            self._driver.switch_to.window(self.handle)
        return self._driver

    def evaluate(self, expression):
        """It works with JavaScript off too. None while one page gives way to the next."""
        from selenium.common.exceptions import WebDriverException

        with contextlib.suppress(WebDriverException):
            return self.driver.execute_script(f"return {expression}")

    @property
    def text(self):
        return self.evaluate("document.body.innerText") or ""

    def wait_for(self, words):
        until(lambda: words in self.text)

    def wait_to_land_on(self, url):
        """The URL has a fragment, which must come into view."""
        top = "Math.round(document.querySelector(':target').getBoundingClientRect().top)"
        until(lambda: self.evaluate(f"[location.href, {top}]") == [url, 0])

    def press_enter(self):
        """As one who has only a keyboard presses the button."""
        until(lambda: self.evaluate("document.activeElement.tagName") == "BUTTON")
        for step in "keyDown", "keyUp":
            key = {"type": step, "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}
            self.driver.execute_cdp_cmd("Input.dispatchKeyEvent", key)
