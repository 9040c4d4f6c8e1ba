"""The console in headless Chromium."""

import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from machinist_testkit.agent.script import Turn
from tests.managed.conftest import Site

expect.set_options(timeout=90_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def sign_in(page, process):
    page.goto(re.search(r"Console: (\S+)", process.says("Console:").stderr)[1])
    assert "token" not in page.url


def test_the_demo_is_watched_live_and_then_replayed(scene, page):
    sign_in(page, demo := scene.start("demo", "--console"))
    page.locator("a.title").click(timeout=90_000)
    expect(page.locator(".badge")).to_have_text("Ready for review")
    expect(page.locator(".verdict .tag")).to_have_text(["refuted", "confirmed"])
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#at").press("Home")
    expect(page.locator(".badge")).to_have_text("Queued")
    demo.says("stays open").popen.send_signal(signal.SIGINT)
    demo.exits(0)


def test_the_board_is_worked_by_keyboard(scene, page):
    sign_in(page, Site(scene).start("start", "--no-worker"))
    expect(page.get_by_role("heading", name="No issues yet")).to_be_visible()
    for issue in (scene.issue, scene.repo.open_issue("Pack a jacket", "For the cold.")):
        scene.start("submit", issue.url).exits(0)
    titles = page.locator("a.title")
    expect(titles).to_have_text(["Pack a jacket", "Greet the world"])
    for key, place in zip("jjjkk", (0, 1, 1, 0, 0), strict=True):
        page.keyboard.press(key)
        expect(titles.nth(place)).to_be_focused()
    page.keyboard.type("/jack")
    expect(page.locator("#q")).to_have_value("jack")
    expect(titles).to_have_text(["Pack a jacket"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Pack a jacket")


def test_an_issue_is_cancelled_and_assigned_again(scene, page):
    scene.agents(implementer=Turn(sleep_s=600))
    sign_in(page, Site(scene).start())
    scene.start("submit", scene.issue.url).exits(0)
    page.locator("a.title").click(timeout=90_000)
    expect(page.locator(".badge")).to_have_text("Building")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".badge")).to_have_text("Needs human")
    page.get_by_role("button", name="Assign again").click()
    expect(page.locator(".badge")).to_have_text("Building")
