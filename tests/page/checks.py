"""What a reader does with the page. tests/cli/page.bats makes the recordings, and runs each class in their folder."""
import json
import os
import subprocess
import unittest
from xml.etree import ElementTree

from browser import Browser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select

UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def heaptrend(*arguments):
    return subprocess.run(["heaptrend", *arguments], stdout=subprocess.PIPE, check=True, text=True).stdout


def report(*arguments):
    return json.loads(heaptrend("report", "--format", "json", "--limit", "0", *arguments))


def bytes_of(figure):
    """Of the figure with which a text starts: "1.5 MB/min, 20%"."""
    count, unit = figure.split()[:2]
    return float(count) * UNITS[unit.split("/")[0].rstrip(",")]


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self):
        self.assertEqual(self.browser.complaints(), [])

    def show(self, *arguments, path="page.html"):
        heaptrend(*arguments, "-o", path)
        self.browser.open(path)
        return self.browser

    def assertNear(self, value, truth, share=0.05):
        self.assertAlmostEqual(value, truth, delta=abs(truth) * share)

    def boxes(self):
        return [name for name in self.browser.texts("#boxes div") if name]

    def box(self, name):
        box = self.browser.all("#boxes div")[self.browser.texts("#boxes div").index(name)]
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", box)
        return box

    def share(self, name):
        return self.box(name).rect["width"] / self.browser.one("#boxes").rect["width"]

    def selected(self):
        return self.browser.one("#selected").text

    def ends(self):
        """The labels at the timeline's right."""
        labels = [text.rsplit(" ", 2) for text in self.browser.texts("#timeline .end")]
        return {name: bytes_of(f"{count} {unit}") for name, count, unit in labels}


class Leak(Case):
    def test_verdict_and_finding(self):
        page, finding = self.show("report", "daemon.ht"), report("daemon.ht")["findings"][0]
        self.assertRegex(page.one("h1").text, r"^1 leak in daemon \(pid \d+\)$")
        self.assertNear(bytes_of(page.one(".finding .rate").text), finding["bytes_per_minute"])
        self.assertIn("calloc(1, sizeof *last_client)", page.one(".source .here").text)
        self.assertEqual(page.texts(".stack li b"), ["remember_client", "accept_client", "main"])
        page.one(".stack button").click()
        self.assertEqual(len(page.all(".stack li")), len(finding["stacks"][0]["frames"]))

    def test_fitted_line_follows_the_leak(self):
        page = self.show("report", "daemon.ht")
        ActionChains(page).move_to_element(page.one(".finding .plot")).perform()
        kept, fitted = [bytes_of(row.split(" ", 2)[2]) for row in page.texts(".finding .tip li")[-2:]]
        self.assertNear(fitted, kept, 0.2)

    def test_timeline_has_the_leak_beneath_the_peaks(self):
        page, truth = self.show("report", "daemon.ht"), report("daemon.ht")
        self.assertNear(self.ends()["Heap peak"], truth["peak_bytes"])
        self.assertNear(self.ends()["Leaked"], truth["findings"][0]["live_bytes"], 0.1)
        self.assertLess(self.ends()["Floor"], truth["peak_bytes"] / 4)
        self.assertIn("RSS", self.ends())
        height = page.one("#timeline .fill.leak").rect["height"]
        page.choose("scale", "findings")
        self.assertGreater(page.one("#timeline .fill.leak").rect["height"], 5 * height)

    def test_report_can_be_copied_and_read_without_scripts(self):
        page, text = self.show("report", "daemon.ht"), heaptrend("report", "daemon.ht")
        page.one("#copy-report").click()
        self.assertEqual(page.clipboard(), text)
        page.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
        self.addCleanup(page.execute_cdp_cmd, "Emulation.setScriptExecutionDisabled", {"value": False})
        page.open("page.html", wait=False)
        self.assertIn(text.splitlines()[0], page.one("body").text)

    def test_themes_and_a_narrow_screen(self):
        page = self.show("report", "daemon.ht")
        colours = set()
        for _ in range(3):
            colours.add(page.one("body").value_of_css_property("background-color"))
            page.one("#theme").click()
        self.assertEqual(len(colours), 2)
        page.set_width(360)
        self.addCleanup(page.set_width, 1240)
        page.until(lambda: not page.all("#timeline .end"))
        self.assertLessEqual(page.execute_script("return document.documentElement.scrollWidth"), 360)


class Holders(Case):
    def test_a_path_leads_from_its_variable_to_the_blocks(self):
        page, finding = self.show("report", "journal.ht"), report("journal.ht")["findings"][0]
        path = finding["kept"]["holders"][0]["path"]
        self.assertEqual(page.texts(".path figcaption"), ["Held by"])
        self.assertEqual(page.texts(".path b"), ["journal", "entry", finding["site"]["function"]])
        self.assertEqual(page.texts(".path small"), ["global", "object", "blocks from"])
        self.assertEqual(page.one(".path .position").text, f"losses.c:{path[0]['line']}")
        lefts = [box.rect["x"] for box in page.all(".path li")]
        self.assertEqual(lefts, sorted(set(lefts)))
        self.assertNotIn("Held by", page.one(".finding .body").text)

    def test_a_cycle_has_no_root_and_leads_back(self):
        page = self.show("report", "cycles.ht")
        self.assertRegex(page.one(".path figcaption").text, "[Ll]ost: no pointer .* They form cycles:$")
        self.assertEqual(page.texts(".path .none code")[0], "no pointer")
        self.assertEqual(page.texts(".path .cycle b")[:2], ["Request", "Session"])
        self.assertEqual(page.one(".path .back").text, "↩ Request")

    def test_a_path_wraps_on_a_narrow_screen(self):
        page = self.show("report", "cycles.ht")
        page.set_width(360)
        self.addCleanup(page.set_width, 1240)
        page.until(lambda: all(box.rect["x"] + box.rect["width"] <= 360 for box in page.all(".path li")))


class Flame(Case):
    def test_weights_are_the_reports(self):
        page, truth = self.show("report", "two_leaks.ht"), report("two_leaks.ht")
        rates = {finding["site"]["function"]: finding["bytes_per_minute"] for finding in truth["findings"]}
        self.assertNear(bytes_of(self.selected()), sum(rates.values()))
        self.assertNear(self.share("on_search"), rates["on_search"] / sum(rates.values()), 0.01)
        page.choose("weight", "allocated")
        self.assertNear(bytes_of(self.selected()), sum(site["allocated_bytes"] for site in truth["findings"] + truth["sites"]))
        self.assertIn("allocated", page.one("#reading").text)

    def test_zoom_search_and_inversion(self):
        page = self.show("report", "two_leaks.ht")
        self.box("on_search").click()
        self.assertNear(self.share("on_search"), 1, 0.01)
        self.assertNotIn("on_login", self.boxes())
        page.one("#unzoom").click()
        page.one("#search").send_keys("ON_LOG")
        self.assertEqual(page.texts("#boxes .match"), ["on_login"])
        self.assertNear(bytes_of(page.one("#matched").text), self.share("on_login") * bytes_of(self.selected()))
        page.one("#inverted").click()
        self.assertEqual(self.boxes()[:4], ["All stacks", "obtain", "on_login", "on_search"])
        page.one("#only-matches").click()
        self.assertNotIn("on_search", self.boxes())
        page.one("#search").send_keys("nothing")
        self.assertEqual(page.one("#boxes").text, "No stack matches.")

    def test_keyboard_alone(self):
        page = self.show("report", "two_leaks.ht")
        page.press("/", Keys.TAB, Keys.TAB, Keys.SPACE, Keys.TAB, Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
        self.assertIn("on_search", self.selected())
        self.assertEqual(self.boxes()[:3], ["All stacks", "obtain", "on_search"])
        page.press(Keys.ESCAPE)
        self.assertIn("on_login", self.boxes())
        page.one("#timeline .plot").send_keys(Keys.HOME)
        first = page.one("#timeline .tip b").text
        page.press(Keys.END)
        self.assertGreater(float(page.one("#timeline .tip b").text.split()[0]), float(first.split()[0]) + 5)

    def test_svg(self):
        page = self.show("report", "two_leaks.ht", path="flame.svg")
        titles = [title.text for title in ElementTree.parse("flame.svg").iterfind(".//{*}title")]
        total = sum(finding["bytes_per_minute"] for finding in report("two_leaks.ht")["findings"])
        self.assertNear(bytes_of(titles[0].split("(")[1]), total)
        login, search = page.all(".culprit > rect")
        search.click()
        self.assertNear(search.rect["width"], 1176, 0.01)
        self.assertFalse(login.is_displayed())


class Sites(Case):
    def test_sort_filter_and_copy(self):
        page, truth = self.show("report", "daemon.ht"), report("daemon.ht")

        def names():
            return page.texts("#sites td b")

        self.assertEqual(names()[0], "remember_client")
        peak = page.all("#sites th button")[4]
        peak.click()
        self.assertEqual(names()[0], "render_report")
        peak.send_keys(Keys.ENTER)
        self.assertEqual(names()[-1], "render_report")
        page.one("#copy-sites").click()
        header, *rows = [line.split("\t") for line in page.clipboard().splitlines()]
        self.assertEqual(header[4], "Peak (bytes)")
        self.assertEqual([int(row[4]) for row in rows], sorted(site["peak_bytes"] for site in truth["findings"] + truth["sites"]))
        page.one("#filter").send_keys("leak")
        self.assertEqual(names(), ["remember_client"])


class Differences(Case):
    def test_two_runs(self):
        page = self.show("diff", "daemon.ht", "two_leaks.ht")
        self.assertEqual(page.texts("#comparison .badge"), ["new", "new", "gone"])
        self.assertEqual(page.one("#flame h2").text, "Differential flame graph")
        self.assertIn("less", self.box("remember_client").get_attribute("class"))
        self.assertIn("more", self.box("on_login").get_attribute("class"))
        self.assertTrue(page.all("#timeline .stroke.baseline"))

    def test_two_snapshots(self):
        heaptrend("snapshot", "--at", "4s", "-o", "early.ht", "two_leaks.ht")
        page = self.show("diff", "early.ht", "two_leaks.ht")
        truth = json.loads(heaptrend("diff", "--format", "json", "early.ht", "two_leaks.ht"))
        self.assertEqual(page.one("#flame h2").text, "Differential flame graph")
        self.assertNear(bytes_of(self.selected()), sum(site["change_bytes"] for site in truth["findings"] + truth["sites"]))
        self.assertIn("Change", page.texts("#sites th"))
        self.assertIn('class="more"', heaptrend("diff", "--format", "svg", "early.ht", "two_leaks.ht"))


class Runs(Case):
    def test_clean(self):
        page = self.show("report", "fixed.ht")
        self.assertIn("No leak", page.one("h1").text)
        self.assertIn("could have been missed", page.one("#remarks").text)
        self.assertFalse(page.one("#findings").is_displayed())
        self.assertLess(self.ends()["Floor"], 1e6)

    def test_too_short_and_untracked(self):
        self.assertIn("Too early", self.show("report", "short.ht").one("h1").text)
        page = self.show("report", "static.ht")
        self.assertIn("statically linked", page.one("#remarks").text)
        self.assertEqual(list(self.ends()), ["RSS"])

    def test_marks_and_pauses(self):
        self.assertEqual(self.show("report", "late.ht").texts("#timeline .note"), ["deploy"])
        page = self.show("report", "paused.ht")
        pause, heap = page.one("#timeline .pause").rect, page.one("#timeline .fill.peak").rect
        self.assertLess(pause["x"] + pause["width"], heap["x"] + heap["width"] / 2)

    def test_processes(self):
        page = self.show("report", "workers.ht")
        whole = self.ends()["Leaked"]
        Select(page.one("#process")).select_by_index(1)
        self.assertNear(self.ends()["Leaked"], whole / 3, 0.2)

    def test_growing_buffer(self):
        self.show("report", "buffer.ht")
        self.assertNear(self.ends()["Growing"], self.ends()["Heap peak"], 0.15)


class Sources(Case):
    def test_no_wall_clock(self):
        page = self.show("report", "massif.out")
        self.assertIn("instructions", page.texts("#timeline text"))
        self.assertEqual(list(self.ends()), ["Floor", "Heap peak"])
        self.assertNear(self.ends()["Heap peak"], report("massif.out")["peak_bytes"])
        self.assertNotIn("/min", page.one("main").text)

    def test_one_dump(self):
        heaptrend("report", "-o", "one.pprof", "two_leaks.ht")
        page = self.show("report", "one.pprof")
        self.assertFalse(page.one("#timeline").is_displayed())
        self.assertEqual(page.texts("#figures dt"), ["Heap"])
        self.assertIn("on_login", self.boxes())

    def test_fleet(self):
        page = self.show("report", "daemon.ht", "workers.ht", "fixed.ht")
        self.assertFalse(page.one("#timeline").is_displayed())
        self.assertCountEqual(page.texts(".finding .host"), ["daemon.ht", "workers.ht"])
        self.assertLessEqual({"remember_client", "planted_leak"}, set(self.boxes()))


class Names(Case):
    EXPECTED = [
        "</script><script>document.title='broken'</script>",
        "<img src=x onerror=document.title='broken'><!--",
        "=cmd()|'/C calc'!A0",
        r"\x1b[2J\x1b]0;title\x07\x0d\x0a\x09tab",
        ']]></title></pre>&amp;"{{script}}',
        "\\xff\\xfe \\xe2\\x80\\xae \uffff \\xe2\\x80\\xa8 naïve",
    ]

    def test_page(self):
        page = self.show("report", "hostile.ht")
        self.assertTrue(page.title.startswith("6 growing sites in </script>"))
        self.assertCountEqual(page.texts(".finding > summary code b"), self.EXPECTED)
        self.assertCountEqual(page.texts("#sites td b"), self.EXPECTED)
        self.assertCountEqual(page.texts("#boxes .culprit"), self.EXPECTED)
        self.assertEqual(page.texts(".source div")[:3], self.EXPECTED[:3])
        self.assertEqual(page.all("img"), [])
        page.one("#copy-sites").click()
        rows = page.clipboard().splitlines()
        self.assertEqual([row.count("\t") for row in rows], [5] * 7)
        self.assertEqual([row[:7] for row in rows if "cmd()" in row], ["'=cmd()"])

    def test_svg(self):
        page = self.show("report", "hostile.ht", path="flame.svg")
        self.assertCountEqual(page.texts(".culprit text"), [name.replace("\uffff", r"\xef\xbf\xbf") for name in self.EXPECTED])
        self.assertEqual(len(page.all("script")), 1)


class Large(Case):
    def check(self, recording, is_whole):
        page = self.show("report", recording)
        self.assertLess(os.path.getsize("page.html"), 5e6)
        self.assertEqual("(smaller calls)" not in page.one("#flame").text, is_whole)
        self.assertTrue(page.all("#boxes .culprit"))
        page.choose("weight", "live")
        self.assertNear(bytes_of(self.selected()), bytes_of(page.all("#figures dd")[1].text), 0.01)
        self.assertLess(len(page.all("#boxes div, #sites tr")), 2100)
        page.one("#more").click()
        self.assertEqual(len(page.all("#sites tbody tr")), 215)

    def test_a_large_program_is_kept_whole(self):
        self.check("program.ht", True)

    def test_the_worst_case_is_cut_and_keeps_its_totals(self):
        self.check("noise.ht", False)


if __name__ == "__main__":
    unittest.main()
