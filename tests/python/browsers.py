"""Drives the chat page in a headless Chromium that can reach nothing but loopback."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from commands import require

FLAGS = [
    "--headless",
    "--no-sandbox",  # Which cannot start under root, or in most containers.
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
]


def start_chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(
        program and driver, "Chromium is not installed; run scripts/install-packages.sh browser"
    )
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    # Given both paths, Selenium downloads nothing. A sanitizer's library would stop Chromium.
    environment = os.environ | {"LD_PRELOAD": ""}
    return webdriver.Chrome(options, webdriver.ChromeService(driver, env=environment))


class Page:
    def __init__(self, browser, url, width=1000, height=700, scheme="light"):
        self.browser = browser
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        colours = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": colours})
        browser.get("about:blank")
        self.console()
        browser.get(url)
        self.wait(lambda: self["#model"].text != "Connecting…")

    def __getitem__(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of hidden elements too."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def console(self):
        """What has been logged since the last call, which includes every breach of the policy."""
        return [entry["message"] for entry in self.browser.get_log("browser")]

    def wait(self, condition):
        return WebDriverWait(self.browser, 60, 0.02).until(lambda _: condition())

    def wait_for_answer(self):
        self.wait(lambda: not self["#stop"].is_displayed())

    def send(self, text):
        self["#message"].send_keys(text, Keys.ENTER)

    def ask(self, text):
        self.send(text)
        self.wait_for_answer()

    @property
    def typed(self):
        return self["#message"].get_property("value")
