"""Headless Chromium, for the page's tests and its benchmark."""
import json
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

FLAGS = """--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --disable-background-networking
    --disable-component-update --disable-sync""".split()


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # Chromium's sandbox refuses to start as root.
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)
        self.opened = set()
        self.set_width(1240)

    def set_width(self, width):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, path, wait=True):
        address = Path(path).resolve().as_uri()
        self.opened.add(address)
        self.get(address)
        self.until(lambda: not wait or not self.all("[aria-busy]"))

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

    def clipboard(self):
        self.execute_cdp_cmd("Browser.grantPermissions", {"permissions": ["clipboardReadWrite"]})
        return self.execute_script("return navigator.clipboard.readText()")

    def complaints(self):
        """Every console message, and every request for anything but the files that were opened."""
        events = [json.loads(entry["message"])["message"] for entry in self.get_log("performance")]
        asked = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
        assert self.opened <= set(asked), "the log of requests is not working"
        others = [address for address in asked if address not in self.opened and not address.startswith("data:")]
        self.opened.clear()
        return others + [entry["message"] for entry in self.get_log("browser")]
