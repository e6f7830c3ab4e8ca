#!/usr/bin/python3 -B
"""The size of the HTML report, and how soon Chromium can use it. usage: page.py BUILD_FOLDER [STACKS]"""
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HELPERS = Path(__file__).resolve().parent.parent / "page"
sys.path.insert(0, str(HELPERS))
from browser import Chromium  # noqa: E402

RUNS = 5
# Each time runs to the end of the frame that shows the result.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
CLICK = f"const start = performance.now(); document.querySelector(arguments[0]).click(); return (await {PAINTED}) - start"


def cpu_seconds(*command):
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def visit(path):
    """In a new browser, so that nothing is warm. The first time includes the driver's delay in noticing."""
    with Chromium() as browser:
        browser.execute_cdp_cmd("Performance.enable", {})
        browser.open(path)
        usable = browser.execute_script(f"return {PAINTED}")
        metrics = {each["name"]: each["value"] for each in browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]}
        clicks = [browser.execute_script(CLICK, each) for each in ("[value=live]", "#inverted", "#sites th button")]
        return usable, 1000 * metrics["ProcessTime"], max(clicks)


def main(build, stacks="100000"):
    heaptrend = f"{build}/bin/heaptrend"
    print(f"{stacks} stacks; medians of {RUNS}")
    print("SHAPE    PAGE MB  USABLE MS  RENDERER CPU MS  SLOWEST CLICK MS  CPU S: HTML  TABLE")
    with tempfile.TemporaryDirectory() as folder:
        recording, page = f"{folder}/run.ht", f"{folder}/run.html"
        makers = {
            "program": [f"{build}/bench/stacks", recording, stacks],
            "noise": [sys.executable, HELPERS / "made_up.py", "noise", stacks, recording],
        }
        for shape, maker in makers.items():
            subprocess.run(maker, check=True)
            html, table = (
                statistics.median(cpu_seconds(heaptrend, "report", *more, recording) for _ in range(RUNS))
                for more in (["-o", page], [])
            )
            usable, cpu, click = map(statistics.median, zip(*(visit(page) for _ in range(RUNS))))
            print(f"{shape:8} {os.path.getsize(page) / 1e6:7.2f} {usable:10.0f} {cpu:16.0f} {click:17.0f}"
                  f" {html:12.2f} {table:6.2f}")


main(*sys.argv[1:])
