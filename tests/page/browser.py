"""Headless Chromium and Firefox, for the page's tests and its benchmark."""
import json
import os
import shutil
from pathlib import Path

import firefox
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run
    --disable-background-networking --disable-component-update --disable-sync""".split()


class Browser:
    """What the tests do in either."""

    def resize(self, width=1240, height=900):
        self.set_viewport(width, height)
        self.until(lambda: self.execute_script("return [innerWidth, innerHeight]") == [width, height])

    def open(self, path, fragment="", wait=True):
        address = Path(path).resolve().as_uri()
        self.opened.add(address)
        # Otherwise an address that differs only in its fragment would not be loaded anew.
        self.get("about:blank")
        self.get(address + fragment)
        if wait:
            self.await_page()

    def await_page(self):
        self.until(lambda: not self.all("[aria-busy]"))

    def until(self, condition):
        WebDriverWait(self, 60, poll_frequency=0.05).until(lambda _: condition())

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.execute_script("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector)

    def choose(self, group, name):
        self.one(f"#{group} label:has([value={name}])").click()

    def press(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def centre(self, element):
        self.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def tap(self, element):
        finger = ActionBuilder(self, mouse=PointerInput("touch", "finger"), duration=0)
        finger.pointer_action.move_to(self.centre(element)).pointer_down().pointer_up()
        finger.perform()

    def clipboard(self):
        return self.execute_script("return navigator.clipboard.readText()")

    def complaints(self):
        """Every console message, and every request for anything but the files that were opened."""
        asked, messages = self.take_logs()
        asked = [address.split("#")[0] for address in asked]
        assert self.opened <= set(asked), "the log of requests is not working"
        others = [address for address in asked if address not in self.opened and not address.startswith(("data:", "about:"))]
        self.opened.clear()
        return others + messages


class Chromium(Browser, webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # Chromium's sandbox refuses to start as root.
        for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)
        self.execute_cdp_cmd("Browser.grantPermissions", {"permissions": ["clipboardReadWrite"]})
        self.opened = set()
        self.resize()

    def set_viewport(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def take_logs(self):
        events = [json.loads(entry["message"])["message"] for entry in self.get_log("performance")]
        return ([event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"],
                [entry["message"] for entry in self.get_log("browser")])


class Firefox(Browser, webdriver.Remote):
    def __init__(self):
        self.connection = firefox.Connection()
        super().__init__(command_executor=self.connection, options=webdriver.FirefoxOptions())
        # Otherwise Selenium would upload any typed word that is the name of a file.
        self._is_remote = False
        self.tab = self.current_window_handle
        # A file is loaded without a request.
        events = ["log.entryAdded", "network.beforeRequestSent", "browsingContext.navigationStarted"]
        self.connection.bidi("session.subscribe", events=events, contexts=[self.tab])
        self.opened = set()
        self.resize()

    def set_viewport(self, width, height):
        self.connection.bidi("browsingContext.setViewport", context=self.tab, viewport={"width": width, "height": height})

    def take_logs(self):
        # The answer comes from the page's process, after any event of its own.
        self.connection.bidi("script.evaluate", expression="0", target={"context": self.tab}, awaitPromise=False)
        events, self.connection.events = [event["params"] for event in self.connection.events], []
        return ([event.get("request", event)["url"] for event in events if "text" not in event],
                [event["text"] for event in events if "text" in event])
