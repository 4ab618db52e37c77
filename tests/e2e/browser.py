"""Drives the web page in headless Chromium."""

import numpy as np
from harness import until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

FLAGS = [
    "--headless=new",
    "--no-sandbox",  # which root cannot have
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--mute-audio",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
]

# Puts an analyser between the page and the loudspeakers, so that tests can hear what is played.
TAP = """
performance.setResourceTimingBufferSize(1e5);
window.AudioContext = class extends AudioContext {
  constructor(options) {
    super(options);
    window.tap = new AnalyserNode(this, {fftSize: 32768});
    tap.connect(super.destination);
  }
  get destination() { return tap; }
};
"""


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        for flag in FLAGS:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.script = self.driver.execute_script
        self.command("Page.addScriptToEvaluateOnNewDocument", source=TAP)
        self.command("Network.enable")

    def command(self, name, **parameters):
        return self.driver.execute_cdp_cmd(name, parameters)

    def throttle(self, upload_bytes_per_second=-1):
        conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
        self.command(
            "Network.emulateNetworkConditions",
            uploadThroughput=upload_bytes_per_second,
            **conditions,
        )

    def faults(self):
        """Script errors and policy violations since the last call. HTTP errors are not faults."""
        entries = self.driver.get_log("browser")
        return [entry["message"] for entry in entries if entry["source"] != "network"]

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        """Waits until it is visible."""
        visible = (
            "return [...document.querySelectorAll(arguments[0])].find(e => e.checkVisibility())"
        )
        return until(lambda: self.script(visible, selector))

    def click(self, selector):
        self.find(selector).click()

    def text(self, selector):
        shown = "const e = document.querySelector(arguments[0]); return e?.checkVisibility() && e"
        return self.script(f"{shown}.innerText", selector) or ""

    def await_text(self, selector, part):
        until(lambda: part in self.text(selector))

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def fill(self, *paths, **options):
        self.find("#form")
        self.all("#picker")[0].send_keys("\n".join(map(str, paths)))
        if options and not self.all("#advanced[open]"):
            self.click("#advanced summary")
        for name, value in options.items():
            control = self.find(f"#option-{name}")
            if control.tag_name == "select":
                Select(control).select_by_visible_text(value)
            else:
                control.send_keys(str(value))

    def separate(self, *paths, **options):
        self.fill(*paths, **options)
        self.click("#submit")

    def job_id(self):
        return until(lambda: self.driver.current_url.partition("#")[2])

    def await_player(self):
        self.find(".player:not([aria-busy])")

    def position(self):
        """In seconds, as the clock shows it."""
        parts = self.text(".now").split(":")
        return sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))

    def listen(self, frames):
        """Plays on until `frames` have sounded with the controls as they are; mixed to mono."""
        start, rate = self.position(), self.script("return tap.context.sampleRate")
        until(lambda: self.position() > start + frames / rate + 0.3)
        heard = """const samples = new Float32Array(tap.fftSize);
            tap.getFloatTimeDomainData(samples);
            return [...samples.slice(-arguments[0])];"""
        return np.array(self.script(heard, frames))

    def colours(self, selector):
        """The distinct RGBA values on a canvas."""
        distinct = """const canvas = arguments[0];
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return [...new Set(new Uint32Array(data.buffer))];"""
        values = self.script(distinct, self.find(selector))
        return {tuple(value.to_bytes(4, "little")) for value in values}
