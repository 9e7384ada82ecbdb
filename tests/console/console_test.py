"""The console in a browser, served by the mailroom command, with real workers on SQLite."""

import json
import os
import unittest
from collections.abc import Iterator
from typing import Any

from browser import DESKTOP, PHONE, Browser, until
from deployment import Deployment
from selenium.webdriver.common.keys import Keys

HOSTILE = "<img src=x onerror=alert(1)><b id=injected>" + "w" * 150 + "</b>"
REJECT = ["sh", "-c", "cat >&2; exit 65"]

# The lowest contrast of any text with what is behind it, by WCAG's formula.
WORST_CONTRAST = """
const luminance = (colour) => {
  const [r, g, b] = colour.match(/[\\d.]+/g).map((value) => value / 255)
    .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (element) => {
  const colour = getComputedStyle(element).backgroundColor;
  return colour.startsWith("rgba") ? behind(element.parentElement) : colour;
};
return Math.min(...[...document.querySelectorAll("#console :not(svg *)")]
  .filter((element) => [...element.childNodes].some((node) => node instanceof Text))
  .map((element) => luminance(getComputedStyle(element).color) / luminance(behind(element)))
  .map((ratio) => Math.max(ratio, 1 / ratio)));
"""

# For states that take minutes or a broken server to bring about.
ALTER_OVERVIEW = """
const changes = arguments[0];
const real = window.realFetch ??= fetch;
window.fetch = async (path, options) => {
  const response = await real(path, options);
  if (path !== "api/overview") return response;
  return Response.json({ ...await response.json(), ...changes });
};
document.dispatchEvent(new Event("visibilitychange"));
"""


def group(name: str, **figures: Any) -> dict[str, Any]:
    idle = {"ready": 0, "in_flight": 0, "waiting": 0, "oldest_ms": None, "paused": False}
    rates = {"handled_rate": 0, "failed_rate": 0, "handler_ms": None, "handler_p95_ms": None}
    return {"name": name, "listeners": 1} | idle | rates | figures


def destination(name: str, *groups: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "dead": 0, "sent_rate": 0, "groups": groups}


class ConsoleTest(unittest.TestCase):
    shop: Deployment
    page: Browser
    url: str

    @classmethod
    def setUpClass(cls) -> None:
        shop = cls.shop = Deployment(os.environ["PROGRAM_UNDER_TEST"])
        cls.addClassCleanup(shop.close)
        shop.run("declare", "orders", "--group", "audit")
        shop.run("send", "orders", "tea")
        shop.run("send", "hostile", HOSTILE, "--key", HOSTILE, "--header", f"note={HOSTILE}")
        shop.run("send", "hostile", "--id", "binary", data=b"\xff\xfe")
        components = {
            "kitchen": {"listen": "orders", "command": ["cat"], "to": "served"},
            "picky": {"listen": "hostile", "command": REJECT},
            "printer": {"listen": "receipts", "command": ["sh", "-c", "cat >> printed"]},
            "tick": {"cron": "* * * * * *", "to": "ticks"},
            "clock": {"listen": "ticks", "route": [{"drop": True}]},
        }
        settings = {"mailroom.messaging.spool": "spool.db"}
        shop.start_topology("teahouse", {"settings": settings, "components": components})
        cls.url = shop.start_console()
        cls.page = Browser()
        cls.addClassCleanup(cls.page.close)

    def setUp(self) -> None:
        self.page.emulate()
        self.page.driver.get(f"{self.url}?token={self.shop.token}")
        self.page.find("h1", "Overview")

    def tearDown(self) -> None:
        self.page.driver.get("about:blank")
        asked, complaints = self.page.requests(), self.page.complaints()
        self.assertEqual([url for url in asked if not url.startswith(self.url)], [])
        self.assertEqual(complaints, [])

    def allow_complaints(self, pattern: str) -> None:
        self.page.driver.get("about:blank")
        for complaint in self.page.complaints():
            self.assertRegex(complaint, pattern)

    def visit(self, route: str) -> None:
        self.page.driver.get(f"{self.url}#/{route}")

    def each_page(self) -> Iterator[str]:
        for route, selector, text in (
            ("overview", ".findings", "hostile has 2 dead letters"),
            ("flow", ".node", "kitchen"),
            ("groups", "td", "audit"),
            ("groups?destination=orders", "h1", "orders"),
            ("groups?destination=hostile&group=picky", ".error", HOSTILE),
            ("dead", "td", "hostile"),
            ("dead?destination=hostile", ".key", HOSTILE),
            ("outbox", "td", "spool"),
            ("schedules", "td", "tick"),
            ("instances", "td", "teahouse"),
        ):
            self.visit(route)
            self.page.find(selector, text)
            yield route
        self.page.click("td a", "teahouse")
        self.page.find(".tree")
        yield "an instance"
        self.visit("dead?destination=hostile")
        self.page.click("tr:has(.key) a.id")
        self.page.find("dialog[open] .payload")
        yield "a dead letter"

    def tab_to(self, selector: str, text: str = "") -> None:
        self.page.find(selector, text)
        for _ in range(40):
            if self.page.has_focus(selector, text):
                return
            self.page.press(Keys.TAB)
        self.fail(f"Tab does not reach {selector} with {text!r}")

    def test_signing_in_and_a_sign_in_that_expires(self) -> None:
        self.page.driver.delete_all_cookies()
        self.page.find("[role=alert]", "Your sign-in has expired")
        self.page.click("[role=alert] button")
        self.page.find("#token").send_keys("wrong", Keys.ENTER)
        until("an empty form", lambda: self.page.find("#token").get_attribute("value") == "")
        self.page.find("#token").send_keys(self.shop.token, Keys.ENTER)
        self.page.find("h1", "Overview")
        self.assertNotIn(self.shop.token, self.page.driver.current_url)
        self.allow_complaints("status of 401")

    def test_a_lost_server_is_announced_until_it_is_back(self) -> None:
        self.page.driver.set_network_conditions(offline=True, latency=0, throughput=-1)
        try:
            self.page.find("[role=alert]", "The connection is lost")
            self.assertIn("not live", self.page.driver.title)
            self.page.find("h1", "Overview")
        finally:
            self.page.driver.delete_network_conditions()
        self.page.count("[role=alert]", 0)
        self.allow_complaints("net::ERR_")

    def test_the_overview_leads_to_what_is_stuck(self) -> None:
        self.page.find(".findings li", "Most often, in picky: exit status 65")
        self.page.click(".findings .critical a", "audit on orders has no listener")
        self.page.find("h1", "audit")
        self.page.find("code", "mailroom work orders --group audit")
        self.page.find("figure.backlog strong", "1")
        drawn = "return Object.values(Chart.instances).map((chart) => chart.data.datasets[0].data)"
        until("five charts", lambda: [bool(data) for data in self.page.script(drawn)] == [True] * 5)

    def test_the_fleet_is_shown(self) -> None:
        self.visit("flow")
        self.page.find(".node", "teahouse")
        self.page.find(".edge .traffic")
        self.visit("schedules")
        self.page.find("[data-title='Last run'] time")
        self.page.find("[data-title='Next run'] time")
        self.visit("instances")
        self.page.click("td a", "teahouse")
        self.page.find(".tree li li .badge", "up")
        self.page.find("td a", "kitchen")

    def test_markup_stays_text(self) -> None:
        self.visit("dead?destination=hostile")
        self.page.click("tr:has(.key) a.id")
        self.assertEqual(self.page.find("dialog[open] .payload").text, HOSTILE)
        self.page.find("dialog[open] pre.critical", HOSTILE)
        self.assertEqual(len(self.page.all("dialog[open] dd", HOSTILE)), 2)  # Key and header.
        self.assertEqual(self.page.all("#injected, main img"), [])

        self.visit("dead?destination=hostile&id=binary&group=picky")
        self.page.find("dialog[open] .payload", "//4=")

    def test_dead_letters_are_replayed_and_purged(self) -> None:
        page, shop = self.page, self.shop
        left = ["single", "picked a", "picked b", "card 1", "card 2", "needle", "rest", "last"]
        shop.run("send", "bills", "--lines", data="\n".join(left).encode())
        worker = shop.start("till", "work", "bills", "--group", "till", "--", *REJECT)
        until("dead letters", lambda: shop.dead("bills") == sorted(left))
        shop.stop(worker)

        def expect_gone(*payloads: str) -> None:
            for payload in payloads:
                left.remove(payload)
            until(f"{payloads} to go", lambda: shop.dead("bills") == sorted(left))
            page.count(".preview", len(left))

        def row(text: str, selector: str) -> Any:
            return page.find("tbody tr:has(.preview)", text).find_element("css selector", selector)

        self.visit("dead?destination=bills")
        page.count(".preview", 8)
        page.find(".heading", "8 letters")
        page.click("button", "Purge all")
        page.find("dialog[open] h2", "Purge 8 dead letters?")
        page.press(Keys.ENTER)  # Cancel has the focus.
        page.count("dialog", 0)

        row("single", "a.id").click()
        page.click("dialog[open] button", "Replay")
        expect_gone("single")

        row("picked a", "input").click()
        row("picked b", "input").click()
        page.click("button", "Purge 2 selected")
        page.click("dialog[open] button.danger")
        page.find(".note", "Purged 2 dead letters")
        expect_gone("picked a", "picked b")

        page.find("tr:has(a.error)", "card").find_element("css selector", "button").click()
        page.find("dialog[open] h2", "Replay 2 dead letters?")
        page.click("dialog[open] button.primary")
        expect_gone("card 1", "card 2")

        page.find("input.search").send_keys("needle")
        page.click("button", "Purge 1 found")
        page.click("dialog[open] button.danger")
        self.visit("dead?destination=bills")
        expect_gone("needle")

        page.click("button", "Purge all")
        page.click("dialog[open] button.danger")
        expect_gone("rest", "last")

        self.assertEqual(shop.group("bills", "till")["ready"], 3)
        replayed = shop.run("listen", "bills", "--group", "till", "--count", "3")
        self.assertCountEqual(replayed.splitlines(), ["single", "card 1", "card 2"])

    def test_pausing_sending_and_resuming_by_keyboard(self) -> None:
        page, printed = self.page, self.shop.folder / "printed"
        page.press("?")
        page.find("dialog[open]", "Next row")
        page.press(Keys.ESCAPE)
        page.count("dialog", 0)
        page.press("3")
        page.find("td", "printer")
        page.press("/", "printer")
        page.count("tbody tr", 1)
        self.tab_to("td a", "printer")
        outline = "return getComputedStyle(document.activeElement).outlineStyle"
        self.assertEqual(page.script(outline), "solid")
        page.press(Keys.ENTER)
        self.tab_to(".heading button", "Pause")
        page.press(Keys.ENTER)
        page.find("[aria-label=Listeners] .badge", "paused")

        page.press("s")
        page.find("dialog[open] form")
        page.press("two teas", Keys.TAB, "ada", Keys.TAB, "source")
        self.tab_to("dialog button", "Send")
        page.press(Keys.ENTER)
        page.find("dialog [role=alert]", "name=value")
        page.find("[name=headers]").send_keys("=till", Keys.TAB, Keys.TAB, Keys.ENTER)
        page.find(".note", "to receipts")
        sent = json.loads(self.shop.run("listen", "receipts", "--count", "1", "--json"))
        self.assertEqual((sent["key"], sent["headers"]["source"]), ("ada", "till"))
        page.find("figure.backlog strong", "1")
        self.assertFalse(printed.exists())

        self.assertTrue(page.has_focus(".heading button", "Resume"))
        page.press(Keys.ENTER)
        until("the receipt", lambda: printed.exists() and printed.read_text() == "two teas")

    def test_a_refresh_leaves_the_reader_alone(self) -> None:
        page = self.page
        names = [f"queue-{number:02}" for number in range(40)]
        calm = [destination(name, group("worker")) for name in names]
        page.script(ALTER_OVERVIEW, {"destinations": calm})
        self.visit("groups")
        page.find("input.search").send_keys("queue")
        until("the filter", lambda: page.driver.current_url.endswith("search=queue"))
        page.script("arguments[0].focus()", page.find("tr a[href*=queue-39]"))
        page.script("getSelection().selectAllChildren(arguments[0])", page.find("td p", "queue-39"))
        scrolled = page.script("scrollTo(0, 500); return scrollY")

        # The row in use moves to the top.
        calm[-1] = destination("queue-39", group("worker", paused=True))
        page.script(ALTER_OVERVIEW, {"destinations": calm})
        page.find("tbody tr:first-child", "queue-39")
        self.assertTrue(page.has_focus("tr a[href*=queue-39]"))
        self.assertEqual(page.script("return String(getSelection())").strip(), "queue-39")
        self.assertEqual(page.find("input.search").get_attribute("value"), "queue")
        self.assertAlmostEqual(page.script("return scrollY"), scrolled, delta=100)

    def test_a_hidden_tab_does_not_poll(self) -> None:
        self.page.script("""
            const real = fetch;
            window.asked = {hidden: 0, visible: 0};
            window.fetch = (...request) => (asked[document.visibilityState]++, real(...request));
        """)
        self.page.driver.minimize_window()
        try:
            until("the tab to hide", lambda: self.page.script("return document.hidden"))
            self.page.driver.execute_async_script(
                "asked.visible = 0; setTimeout(arguments[0], 2500)"
            )
        finally:
            self.page.driver.maximize_window()
        until("polling", lambda: self.page.script("return asked.visible"))
        self.assertEqual(self.page.script("return asked.hidden"), 0)

    def test_every_trouble_is_put_in_words(self) -> None:
        now = 1_800_000_000_000
        instance = {"id": "a", "application": "shop", "host": "h", "pid": 7, "version": "1"}
        instance |= {"phase": "running", "started": 0, "reported": now, "listeners": []}
        components = [
            {"path": "connections/sender", "state": "down", "cause": "refused", "restarts": 0},
            {"path": "relay", "state": "up", "cause": "disk full", "restarts": 3},
        ]
        schedule = {"application": "shop", "timing": "every 5s", "running": False, "last": None}
        unsent = {"kind": "outbox", "instance": "a", "application": "shop"}
        unknown = dict.fromkeys(("ready", "in_flight", "waiting"))
        groups = (
            group("stuck", ready=5, in_flight=1, oldest_ms=90_000),
            group("slow", ready=500, oldest_ms=20_000, handled_rate=4),
            group("late", ready=600, oldest_ms=90_000, handled_rate=20),
            group("flaky", handled_rate=9, failed_rate=1),
            group("opaque", handled_rate=10, **unknown),
            group("lonely", ready=1, listeners=0),
        )
        changes = {
            "now": now,
            "sampled": now - 5000,
            "error": "no route to host",
            "destinations": [destination("jobs", *groups)],
            "instances": [instance | {"components": components, "senders": []}],
            "unsent": [unsent | {"depth": 12, "oldest_ms": 3_600_000}],
            "schedules": [
                schedule | {"name": "digest", "next": now - 120_000, "last_error": ""},
                schedule | {"name": "sweep", "next": now + 1000, "last_error": "no table"},
            ],
        }
        before = (groups[0], groups[1] | {"ready": 440}, groups[2] | {"ready": 700}, *groups[3:])
        earlier = {"sampled": now - 15_000, "destinations": [destination("jobs", *before)]}
        self.page.script(ALTER_OVERVIEW, changes | earlier)
        self.page.find(".findings", "no route to host")
        self.page.click("button", "Show more")
        # One look raises no alarm that the next may take back.
        self.page.find(".findings .notice", "lonely on jobs has a backlog")
        self.page.find(".findings .warning", "stuck on jobs has an old backlog")

        self.page.script(ALTER_OVERVIEW, changes)
        self.page.find(".findings", "is falling behind")
        for item, words in zip(
            self.page.all(".findings li"),
            (
                "cannot be seen.*5s ago.*no route to host",
                "connections/sender is down in shop.*refused",
                "outbox of shop is stuck.*12 messages.*1h",
                "stuck on jobs is stuck.*1m 30s.*1 in flight",
                "lonely on jobs has no listener.*1 message ready",
                "slow on jobs is falling behind.*grows by 6/s",
                "late on jobs has an old backlog.*catch up in 1m",
                "flaky on jobs is failing.*10%",
                "digest is overdue.*2m ago",
                "sweep is failing.*no table",
                "relay has restarted 3 times.*disk full",
            ),
            strict=True,
        ):
            self.assertRegex(item.get_attribute("textContent"), words)
        self.visit("groups?search=opaque")
        self.page.count("tbody tr", 1)
        self.assertEqual(self.page.find("[data-title=Ready]").text, "unknown")

    def test_a_thousand_destinations_come_worst_first(self) -> None:
        many = [destination(f"tenant-{number}", group("sync")) for number in range(999)]
        many.append(destination("tenant-last", group("sync", ready=9, listeners=0)))
        self.page.script(ALTER_OVERVIEW, {"destinations": many})
        self.visit("flow")
        self.page.find("footer", "The first 25 of 1,000")
        self.page.find(".node:first-child", "tenant-last")
        self.page.find("input.search").send_keys("tenant-777")
        self.page.count(".node", 2)

    def test_every_page_fits_a_phone_and_is_legible_in_the_dark(self) -> None:
        self.page.emulate(PHONE, "dark")
        overflow = """return [...document.querySelectorAll("html, .table, dialog")]
            .map((element) => element.scrollWidth - element.clientWidth).find(Boolean)"""
        for name in self.each_page():
            self.assertIsNone(self.page.script(overflow), name)
            self.assertGreaterEqual(self.page.script(WORST_CONTRAST), 4.5, name)
        background = self.page.find("body").value_of_css_property("background-color")
        self.assertEqual(background, "rgba(14, 17, 23, 1)")

    def test_every_page_is_legible_in_the_light_and_holds_still_if_asked(self) -> None:
        moving = "return document.getAnimations().length"
        for name in self.each_page():
            self.assertGreaterEqual(self.page.script(WORST_CONTRAST), 4.5, name)
        self.visit("flow")
        self.page.find(".traffic")
        self.assertEqual(self.page.script(moving), 0)
        self.page.emulate(DESKTOP, motion="no-preference")
        until("the traffic to move", lambda: self.page.script(moving))


if __name__ == "__main__":
    unittest.main()
