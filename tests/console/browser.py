"""Headless Chromium, driven as a reader would."""

import json
import os
import shutil
import time
from collections.abc import Callable
from typing import Any, TypeVar

from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException,
    StaleElementReferenceException,
)
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

DEADLINE = 60
DESKTOP = (1360, 900)
PHONE = (360, 740)

Result = TypeVar("Result")


def until(what: str, attempt: Callable[[], Result | None]) -> Result:
    deadline = time.monotonic() + DEADLINE
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except (ElementClickInterceptedException, StaleElementReferenceException):
            pass  # The page changed between two commands.
        time.sleep(0.1)
    raise AssertionError(f"waited {DEADLINE} s for {what}")


def installed(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise SystemExit(f"error: {program} is not on PATH; install chromium and chromium-driver")


class Browser:
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = installed("chromium")
        for flag in (
            "headless",
            "disable-gpu",
            "disable-quic",
            "disable-dev-shm-usage",
            "no-first-run",
            "no-proxy-server",
            "disable-background-networking",
            "disable-component-update",
            "disable-sync",
            "hide-scrollbars",
            "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(f"--{flag}")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service(installed("chromedriver")), options=options)
        self.emulate()

    def close(self) -> None:
        self.driver.quit()

    def emulate(
        self, size: tuple[int, int] = DESKTOP, scheme: str = "light", motion: str = "reduce"
    ) -> None:
        self.driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False},
        )
        features = {"prefers-color-scheme": scheme, "prefers-reduced-motion": motion}
        self.driver.execute_cdp_cmd(
            "Emulation.setEmulatedMedia",
            {"features": [{"name": name, "value": value} for name, value in features.items()]},
        )

    def script(self, source: str, *arguments: Any) -> Any:
        return self.driver.execute_script(source, *arguments)

    def all(self, selector: str, text: str = "") -> list[Any]:
        found: list[Any] = self.script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((element) => element.textContent.includes(arguments[1]))",
            selector,
            text,
        )
        return found

    def find(self, selector: str, text: str = "") -> Any:
        try:
            return until(f"{selector} with {text!r}", lambda: self.all(selector, text))[0]
        except AssertionError as failure:
            failure.add_note(self.driver.find_element(By.TAG_NAME, "body").text)
            raise

    def count(self, selector: str, number: int) -> None:
        until(f"{number} of {selector}", lambda: len(self.all(selector)) == number)

    def click(self, selector: str, text: str = "") -> None:
        until(f"a click on {selector}", lambda: self.find(selector, text).click() is None)

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def has_focus(self, selector: str, text: str = "") -> bool:
        return self.driver.switch_to.active_element in self.all(selector, text)

    def complaints(self) -> list[str]:
        """What the page has logged since the last call: errors, and breaches of its policy."""
        logged = self.driver.get_log("browser")
        return [entry["message"] for entry in logged if entry["level"] in ("WARNING", "SEVERE")]

    def requests(self) -> list[str]:
        """The URLs that the page has asked for since the last call."""
        logged = self.driver.get_log("performance")
        events = [json.loads(entry["message"])["message"] for entry in logged]
        urls = [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]
        return [url for url in urls if not url.startswith(("data:", "chrome:"))]
