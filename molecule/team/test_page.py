"""The fleet's page in a real browser. Its gateway is on loopback, so that hosts can say awkward things."""

import json
import threading

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Key
from playwright.sync_api import expect

from lab import programs
from lab import rig as rigging
from lab.standins import fake_engine

KEYS = {"ann": Key(key="key-of-ann", models=["smol"], daily_tokens=5000), "root": Key(key="key-of-root", admin=True)}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def rig():
    engine = fake_engine.Engine(fake_engine.parse([]), rigging.ENGINE_KEY)
    engine.answer = lambda _: f"Paris {MARKUP}"
    threading.Thread(target=engine.serve_forever, daemon=True).start()
    running = rigging.Rig({"spark-01": dict.fromkeys(("smol", "private"), engine.server_port)}, KEYS)
    summary = running.summary("spark-01")
    summary["events"] = [{"at": "2026-12-29 03:00:00 UTC", "event": "failed", "detail": MARKUP}]
    summary["memory"] = [{"name": "System", "total": 120 << 30, "free": 30 << 30}]
    running.doors["spark-01"].write("summary", json.dumps(summary))
    yield running
    running.stop()
    engine.shutdown()


@pytest.fixture(scope="module")
def browser():
    with programs.browser() as started:
        yield started


@pytest.fixture
def page(browser, rig):
    """A page that may fetch nothing from elsewhere, and whose script may not fail."""
    base, troubles = rig.url.removesuffix("v1"), []
    opened = browser.new_page()
    opened.on("pageerror", troubles.append)
    opened.on("request", lambda request: request.url.startswith(base) or troubles.append(request.url))
    opened.goto(base)
    yield opened
    opened.close()
    assert troubles == []


def sign_in(page, key):
    expect(page.get_by_label("Your key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def test_with_no_key_or_a_wrong_one_it_tells_nothing(page):
    sign_in(page, "key-of-nobody")
    expect(page.get_by_role("alert")).to_have_text("The API key is missing or not valid.")
    assert [word for word in ("smol", "spark-01", "key-of") if word in page.content()] == []


def test_a_user_sees_their_own_and_tries_a_prompt_by_keyboard_alone(page, rig):
    sign_in(page, "key-of-ann")
    expect(page.locator("#models")).to_contain_text("smolservingchat131,072")
    assert [word for word in ("private", "spark-01", "root") if word in page.locator("main").inner_text()] == []
    expect(page.get_by_role("heading", name="Models")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#settings")).to_contain_text(f'base_url="{rig.url}"')
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#copied")).to_have_text("Copied.")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("Hello")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#progress")).to_have_text("Answered by smol on spark-01.")
    expect(page.locator("#reply")).to_have_text(f"Paris {MARKUP}")
    expect(page.locator("#plot rect")).to_have_count(2, timeout=10_000)
    expect(page.locator("#allowance")).to_contain_text("of 5,000 tokens today")
    assert page.locator("img, b").count() == 0
    page.get_by_role("button", name="Forget the key").click()
    expect(page.get_by_label("Your key")).to_be_visible()


def test_an_admin_also_sees_hosts_events_and_everyones_usage(page, rig):
    headers = {"Authorization": "Bearer key-of-ann"}
    assert page.request.post(f"{rig.url}/completions", data={"model": "smol", "prompt": "a"}, headers=headers).ok
    sign_in(page, "key-of-root")
    expect(page.locator("#hosts")).to_contain_text("0123456789ab")
    expect(page.locator("#hosts")).to_contain_text("30.0 of 120.0 GiB free")
    expect(page.locator("#events")).to_contain_text(MARKUP)
    expect(page.locator("#everyone")).to_contain_text("ann", timeout=10_000)
    assert page.locator("img, b").count() == 0


def test_it_fits_a_phone_and_follows_light_and_dark(page):
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, "key-of-root")
    expect(page.locator("#hosts")).to_be_visible()
    assert page.locator("html").evaluate("html => html.scrollWidth") == 360
    for scheme, colour in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(18, 21, 26)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
