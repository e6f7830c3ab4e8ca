"""What a reader does with the page. tests/cli/page.bats makes the recordings, and runs the classes in their folder.

They run in Chromium, or with PAGE_BROWSER=Firefox in that.
"""
import functools
import json
import os
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

import browser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select

UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}
CORPUS = Path(__file__).resolve().parent.parent / "corpus"


@functools.cache
def shared_browser():
    started = getattr(browser, os.environ.get("PAGE_BROWSER", "Chromium"))()
    unittest.addModuleCleanup(started.quit)
    return started


def heaptrend(*arguments):
    return subprocess.run(["heaptrend", *arguments], stdout=subprocess.PIPE, check=True, text=True).stdout


def report(*arguments):
    return json.loads(heaptrend("report", "--format", "json", "--limit", "0", *arguments))


def bytes_of(figure):
    """Of the figure with which a text starts: "1.5 MB/min, 20%"."""
    count, unit = figure.split()[:2]
    return float(count) * UNITS[unit.split("/")[0].rstrip(",")]


class Case(unittest.TestCase):
    def setUp(self):
        self.browser = shared_browser()

    def tearDown(self):
        self.assertEqual(self.browser.complaints(), [])

    def show(self, *arguments, path="page.html", fragment=""):
        heaptrend(*arguments, "-o", path)
        self.browser.open(path, fragment)
        return self.browser

    def resize(self, *size):
        self.browser.resize(*size)
        self.addCleanup(self.browser.resize)

    def assertNear(self, value, truth, share=0.05):
        self.assertAlmostEqual(value, truth, delta=abs(truth) * share)

    def boxes(self):
        return [name for name in self.browser.texts("#boxes div") if name]

    def box(self, name):
        return self.browser.centre(self.browser.all("#boxes div")[self.browser.texts("#boxes div").index(name)])

    def share(self, name):
        return self.box(name).rect["width"] / self.browser.one("#boxes").rect["width"]

    def selected(self):
        return self.browser.one("#selected").text

    def matched(self):
        return self.browser.one("#matched").text.removeprefix("Matching stacks: ")

    def figures(self):
        return dict(zip(self.browser.texts("#figures dt"), self.browser.texts("#figures dd")))

    def rows(self):
        """The table of sites, each row by its headings."""
        headings, cells = self.browser.texts("#sites th"), self.browser.texts("#sites td")
        return [dict(zip(headings, cells[at:])) for at in range(0, len(cells), len(headings))]

    def names(self):
        return self.browser.texts("#sites td b")

    def heading(self, title):
        return self.browser.all("#sites th button")[self.browser.texts("#sites th button").index(title)]

    def type(self, field, text):
        self.browser.one(field).send_keys(Keys.CONTROL, "a")
        self.browser.one(field).send_keys(text)

    def is_in_sight(self, element):
        """Whether it is what the reader sees at its upper left."""
        return self.browser.execute_script("""const {left, top} = arguments[0].getBoundingClientRect();
            return arguments[0].contains(document.elementFromPoint(left + 12, top + 12))""", element)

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
        ActionChains(page).move_to_element(page.centre(page.one(".finding .plot"))).perform()
        kept, fitted = [bytes_of(row.split(" ", 2)[2]) for row in page.texts(".finding .tip li")[-2:]]
        self.assertNear(fitted, kept, 0.2)

    def test_timeline_has_the_leak_beneath_the_peaks(self):
        page, truth = self.show("report", "daemon.ht"), report("daemon.ht")
        self.assertNear(self.ends()["Peak"], truth["peak_bytes"])
        self.assertNear(self.ends()["Leaked"], truth["findings"][0]["live_bytes"], 0.1)
        self.assertLess(self.ends()["Floor"], truth["peak_bytes"] / 4)
        self.assertIn("RSS", self.ends())
        height = page.one("#timeline .fill.leak").rect["height"]
        page.choose("scale", "findings")
        self.assertGreater(page.one("#timeline .fill.leak").rect["height"], 5 * height)

    def test_report_can_be_copied(self):
        page, text = self.show("report", "daemon.ht"), heaptrend("report", "daemon.ht")
        page.one("#copy-report").click()
        self.assertEqual(page.clipboard(), text)

    def test_report_can_be_read_without_scripts(self):
        page, text = self.show("report", "daemon.ht"), heaptrend("report", "daemon.ht")
        if not isinstance(page, browser.Chromium):
            self.skipTest("only Chromium can turn scripts off in one tab")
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
        self.resize(360)
        page.until(lambda: not page.all("#timeline .end"))
        self.assertLessEqual(page.execute_script("return document.documentElement.scrollWidth"), 360)


@unittest.skipUnless(os.uname().machine == "x86_64", "scans work only on x86-64")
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
        self.resize(360)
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
        self.assertNear(bytes_of(self.matched()), self.share("on_login") * bytes_of(self.selected()))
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

    def test_a_card_limits_the_graph_to_its_finding(self):
        page, second = self.show("report", "nested.ht"), report("nested.ht")["findings"][1]
        self.type("#search", second["site"]["function"])
        self.assertGreater(bytes_of(self.matched()), 1.5 * second["bytes_per_minute"])
        page.one("#finding-2 .to-flame").click()
        self.assertTrue(self.is_in_sight(page.one("#boxes div")))
        for _ in ("upright", "inverted"):
            self.assertEqual(page.one("#selected b").text, page.one("#finding-2 .rate").text)
            self.assertEqual(self.share(second["site"]["function"]), 1)
            page.one("#inverted").click()

    def test_search_takes_a_site_as_it_is_shown(self):
        for recording in (CORPUS / "node.ht", "daemon.ht"):
            page = self.show("report", "--sort", "live", recording)
            shown = page.one("#sites td code").text
            self.assertRegex(shown, r"\(node\)$|\.c:\d+$")
            self.type("#search", shown)
            self.assertGreater(bytes_of(self.matched()), 0)

    def test_the_status_line_never_covers_the_search(self):
        self.resize(1920, 920)
        page = self.show("report", CORPUS / "node.ht")
        page.execute_script("arguments[0].scrollIntoView({block: 'end'})", page.one("#search"))
        self.assertTrue(self.is_in_sight(page.one("#search")))
        page.execute_script("scrollTo(0, 0); document.querySelector('#weight :checked').focus({preventScroll: true})")
        page.press(Keys.TAB)
        self.assertTrue(self.is_in_sight(page.one("#search:focus")))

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
        self.assertEqual(self.names()[0], "remember_client")
        peak = self.heading("Own peak")
        peak.click()
        self.assertEqual(self.names()[0], "render_report")
        peak.send_keys(Keys.ENTER)
        self.assertEqual(self.names()[-1], "render_report")
        page.one("#copy-sites").click()
        header, *rows = [line.split("\t") for line in page.clipboard().splitlines()]
        self.assertEqual(header[4], "Own peak (bytes)")
        self.assertEqual([int(row[4]) for row in rows], sorted(site["peak_bytes"] for site in truth["findings"] + truth["sites"]))
        page.one("#filter").send_keys("leak")
        self.assertEqual(self.names(), ["remember_client"])

    def test_both_peaks_are_offered_and_one_is_the_graphs(self):
        page = self.show("report", "turns.heaptrack")
        self.heading("Own peak").click()
        self.assertEqual([(row["Site"].split()[0], row["Own peak"], row["At the heap's peak"]) for row in self.rows()],
                         [("sort", "9.0 MB", "9.0 MB"), ("parse", "6.0 MB", "1.0 MB")])
        page.choose("weight", "peak")
        self.assertEqual(page.one("#weight label:has(:checked)").text, "At the heap's peak")
        self.type("#search", "parse")
        self.assertEqual(self.matched(), "1.0 MB, 10%")

    def test_only_a_finding_has_growth(self):
        self.show("report", CORPUS / "redis.ht")
        self.assertNotIn("Growth", self.rows()[0])
        self.assertEqual(self.names()[0], "createStringObject")
        self.show("report", "daemon.ht")
        self.assertEqual({row["Growth"] for row in self.rows()[1:]}, {"–"})

    def test_the_filter_matches_what_is_shown_and_nothing_else(self):
        page = self.show("report", CORPUS / "warp.ht")
        for query in ("ghc heap", "ghc-heap", "allocHashTable (warp)", "malloc"):
            self.type("#filter", query)
            shown = [row["Site"].lower() for row in self.rows()]
            self.assertTrue(shown or query == "malloc")
            self.assertTrue(all(query.lower().replace("-", " ") in text for text in shown), (query, shown))
        self.assertLess(len(page.all("#sites tbody tr")), 15)

    def test_the_focus_survives_the_last_show_more(self):
        page = self.show("report", "--limit", "40", CORPUS / "node.ht")
        page.one("#more").send_keys(Keys.ENTER)
        self.assertFalse(page.one("#more").is_displayed())
        self.assertEqual(page.all(":focus"), [page.all("#sites tbody tr")[15]])

    def test_a_limit_keeps_the_fastest_findings(self):
        page = self.show("report", "--limit", "2", "nested.ht")
        self.assertEqual(self.names(), [finding["site"]["function"] for finding in report("nested.ht")["findings"][:2]])
        self.assertRegex(page.one("#site-count").text, r"^2 sites; --limit 0 adds \d+ more$")


class Totals(Case):
    def check(self, recording, end, peak):
        """The header, the timeline and the flame graph have the same figures."""
        page = self.show("report", recording)
        figures = {name: bytes_of(self.figures()[name]) for name in (end, peak)}
        self.assertEqual((self.ends()["At the end"], self.ends()["Peak"]), (figures[end], figures[peak]))
        self.assertLessEqual(self.ends().get("Floor", 0), figures[end])
        page.choose("weight", "live")
        return figures[end]

    def test_a_heap_that_is_freed_at_its_exit(self):
        self.assertEqual(self.check("teardown.heaptrack", "Heap at the end", "Heap at its peak"), bytes_of(self.selected()))
        self.assertEqual(bytes_of(self.figures()["Left after teardown"]), report("teardown.heaptrack")["live_bytes"])

    def test_mappings(self):
        for recording in (CORPUS / "node.ht", CORPUS / "mappings.ht"):
            self.assertNear(self.check(recording, "Heap and mappings at the end", "At their peak"), bytes_of(self.selected()))
            self.assertNear(bytes_of(self.figures()["Heap alone at the end"]), report(recording)["live_bytes"])

    def test_a_collected_heap_says_why_its_sites_differ(self):
        self.check(CORPUS / "warp.ht", "Heap at the end", "Heap at its peak")
        spare = next(row["Live"] for row in self.rows() if "holds free" in row["Site"])
        for section in ("#flame", "#sites"):
            self.assertIn(f"include {spare} that the runtime holds free", self.browser.one(section).text)


class Address(Case):
    def view(self):
        page = self.browser
        zoomed = page.texts("#boxes .zoomed")
        return self.boxes(), zoomed, self.matched(), self.names(), page.texts("#sites [aria-sort], #timeline text")

    def test_back_a_reload_and_a_shared_link_show_the_same_view(self):
        page = self.show("report", "daemon.ht")
        first = self.view()
        page.choose("scale", "floor")
        page.one("#inverted").click()
        page.choose("weight", "live")
        self.type("#search", "_client daemon.c")
        self.box("remember_client").click()
        self.type("#filter", "re")
        self.heading("Allocated").click()
        chosen, fragment = self.view(), page.execute_script("return location.hash")
        self.assertTrue(all(before != after for before, after in zip(first, chosen)))
        for leave in (lambda: (page.get("about:blank"), page.back()), page.refresh, lambda: page.open("page.html", fragment)):
            leave()
            page.await_page()
            self.assertEqual(self.view(), chosen)
            self.assertTrue(page.one("#inverted").is_selected())
        page.one("nav [href='#timeline']").click()
        self.assertEqual(self.view(), chosen)

    def test_back_undoes_a_cards_link(self):
        page = self.show("report", "two_leaks.ht")
        both = self.boxes()
        page.one(".to-flame").click()
        self.assertNotEqual(self.boxes(), both)
        page.back()
        page.until(lambda: self.boxes() == both)

    def test_a_link_opens_a_closed_card(self):
        page = self.show("report", "nested.ht")
        self.assertFalse(page.all("#finding-5[open]"))
        page.one("#sites [href='#finding-5']").click()
        self.assertTrue(self.is_in_sight(page.one("#finding-5[open] .body")))
        page.open("page.html", "#finding-6")
        self.assertTrue(self.is_in_sight(page.one("#finding-6[open] .body")))

    def test_nonsense_is_ignored(self):
        self.show("report", "daemon.ht")
        first = self.view()
        self.browser.open("page.html", "#%zz<b>&weight=x&finding=9&process=-1&zoom=a.99&inverted=2&sort=nothing&other=1")
        self.assertEqual(self.view(), first)


class Phone(Case):
    def setUp(self):
        super().setUp()
        self.resize(390, 844)

    def test_callers_are_whole_after_a_zoom(self):
        page = self.show("report", "nested.ht")
        page.centre(page.one("#boxes .culprit")).click()
        sizes = page.execute_script("""return [...document.querySelectorAll("#boxes .ancestor, #boxes .zoomed")]
            .map((box) => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight, box.clientHeight])""")
        self.assertEqual({(wider, higher) for wider, higher, _ in sizes}, {(0, 0)})
        self.assertGreater(max(height for _, _, height in sizes), 40)
        zoomed, callee = page.one("#boxes .zoomed").rect, page.one("#boxes .zoomed + div").rect
        self.assertAlmostEqual(callee["y"], zoomed["y"] + zoomed["height"], delta=3)

    def test_tables_show_every_figure_with_its_name(self):
        page = self.show("diff", "daemon.ht", "two_leaks.ht")
        rights = page.execute_script("return [...document.querySelectorAll('td')].map((e) => e.getBoundingClientRect().right)")
        self.assertLessEqual(max(rights), 390)
        label = page.execute_script("return getComputedStyle(arguments[0], '::before').content", page.one("#sites td.number"))
        self.assertRegex(label, r"Growth|attr\(data-title\)")

    def test_a_tap_on_a_chart_shows_its_figures(self):
        page = self.show("report", "daemon.ht")
        page.tap(page.one("#timeline .plot"))
        self.assertIn("Heap", page.one("#timeline .tip").text)
        page.tap(page.one("h1"))
        page.until(lambda: not page.one("#timeline .tip").is_displayed())


class Accessibility(Case):
    def check(self):
        """By all of axe-core's rules, in both themes."""
        page, axe = self.browser, (Path(os.environ["BUILD"]) / "lint/node_modules/axe-core/axe.min.js").read_text()
        page.execute_script(axe)
        for _ in range(2):
            faults, passed = page.execute_script("""return window.axe.run({preload: false}).then(({violations, passes}) => [
                violations.flatMap(({id, nodes}) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`)),
                passes.map(({id}) => id)])""")
            self.assertEqual(faults, [])
            self.assertIn("color-contrast", passed)
            page.one("#theme").click()

    def test_a_leak_after_a_zoom_and_a_search(self):
        self.show("report", "daemon.ht")
        self.box("remember_client").click()
        self.type("#search", "accept")
        self.check()

    def test_a_comparison_on_a_phone(self):
        self.resize(390, 844)
        self.show("diff", "daemon.ht", "two_leaks.ht")
        self.check()

    def test_a_clean_run_and_a_fleet(self):
        self.show("report", CORPUS / "redis.ht")
        self.check()
        self.show("report", "daemon.ht", "workers.ht")
        self.check()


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
        self.assertIn("Change with peaks", page.texts("#sites th"))
        self.assertIn('class="more"', heaptrend("diff", "--format", "svg", "early.ht", "two_leaks.ht"))

    def test_a_leak_shows_what_it_gained_though_a_snapshot_caught_a_peak(self):
        heaptrend("snapshot", "-o", "late.burst.ht", "burst.heaptrack")
        heaptrend("snapshot", "--at", "10s", "-o", "early.burst.ht", "late.burst.ht")
        page = self.show("diff", "early.burst.ht", "late.burst.ht")
        row = self.rows()[0]
        self.assertLess(bytes_of(row["Change with peaks"]), 0)
        self.assertNear(bytes_of(row["Gained"]), 1e6)
        self.assertIn(f"gained {row['Gained']} between the snapshots", page.one("#lead").text)

    def test_a_search_for_a_leak_that_has_gone(self):
        self.show("diff", "daemon.ht", "fixed.ht")
        self.type("#search", "remember_client")
        self.assertRegex(self.matched(), r"^-([\d.]+ MB/min), from \1 to 0 B/min$")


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
        self.assertNear(self.ends()["Growing"], self.ends()["Peak"], 0.15)


class Sources(Case):
    def test_no_wall_clock(self):
        page = self.show("report", "massif.out")
        self.assertIn("instructions", page.texts("#timeline text"))
        self.assertEqual(sorted(self.ends()), ["At the end", "Floor", "Peak"])
        self.assertNear(self.ends()["Peak"], report("massif.out")["peak_bytes"])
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

    def test_a_fleet_of_several_programs_is_not_named_after_one(self):
        page = self.show("report", *(CORPUS / name for name in ("daemon.ht", "workers.ht", "mappings.ht")))
        self.assertRegex(page.one("h1").text, r"^3 .* and 2 other programs$")
        self.assertIn(page.one("h1").text, page.title)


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
        self.assertEqual([row.count("\t") for row in rows], [6] * 7)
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
