"""The status page in a real browser."""

import time
from urllib.parse import urlencode

import pytest
from kazoo.security import make_digest_acl

from browser import FOREIGN_NAME, chromium
from support import HOST, free_port, wait_until

MARKUP = "<img src=x onerror=\"document.title='owned'\">"
# Each name, and how the page must show it.
HOSTILE = {
    MARKUP: MARKUP,
    "<script>alert(1)<\\script>": "<script>alert(1)<\\script>",
    "a&b=c#d?e+f %41": "a&b=c#d?e+f %41",
    "javascript:alert(1)": "javascript:alert(1)",
    "photo\u202egnp.exe": "photoU+202Egnp.exe",
    "zero\u200bwidth": "zeroU+200Bwidth",
    "trailing ": "trailingU+0020",
    "__proto__": "__proto__",
}


@pytest.fixture(scope="module")
def shared_browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    shared_browser.open("about:blank")
    assert shared_browser.errors() == []


@pytest.fixture
def serve(start_zkd):
    admin = {"admin.enableServer": "true", "admin.serverPort": free_port()}
    return lambda settings=None: start_zkd(admin | (settings or {}))


def url(server, path="/"):
    return f"http://{HOST}:{server.settings['admin.serverPort']}/#{urlencode({'path': path})}"


def sign_in(browser, user, password):
    browser.click("#account", "Sign in")
    browser.type("[name=user]", user)
    browser.type("[name=password]", password)
    browser.click("#credentials button", "Sign in")


def test_health_charts_and_rankings_follow_the_server(serve, browser):
    server = serve({"forceSync": "no", "jute.maxbuffer": 10_000})
    with server.kazoo() as client:
        client.create("/queue")
        browser.open(url(server))
        browser.wait_for("#verdict", "Healthy, with")
        browser.wait_for("#findings", "forceSync")
        browser.wait_for("#findings", "purging is off")

        def charts_show_requests():
            client.set("/queue", b"")
            return "s p99" in browser.texts(".legend")[1]

        wait_until(charts_show_requests, "the latency is charted")
        for number in range(8):
            client.create(f"/queue/{number:01000}")
        browser.wait_for("#verdict", "Needs a look")
        browser.wait_for("#findings", "The child list of /queue is at 81% of jute.maxbuffer")
        browser.wait_for("#widest td.warn", "81%")
        browser.wait_for("#largest", "/queue")
        browser.wait_for("#clients", hex(client.client_id[0]))
    server.kill()
    browser.wait_for("#verdict", "No answer")


def test_hostile_names_and_data_stay_text(serve, browser):
    server = serve()
    with server.kazoo() as client:
        for name in HOSTILE:
            client.create(f"/{name}", f"{MARKUP}\x1b[0m\u2067 of {ascii(name)}".encode())
        client.create(f"/{MARKUP}/child")
    browser.open(url(server))
    browser.wait_for("#largest", MARKUP)
    for name, shown in HOSTILE.items():
        browser.click("#crumbs a", "root")
        browser.click("#children a", shown)
        browser.wait_for("#node pre", f"{MARKUP}U+001B[0mU+2067 of {ascii(name)}")
        assert browser.texts("#crumbs a") == ["root", shown]
        assert browser.texts("main img, main script") == []


def test_the_browser_pages_and_shows_json_hex_and_the_owner(serve, browser):
    server = serve()
    with server.kazoo() as client:
        transaction = client.transaction()
        transaction.create("/wide", b'{"id":9007199254740993,"tags":[]}')
        for number in range(130):
            transaction.create(f"/wide/{number:03}", b"\xff\x00A", ephemeral=True)
        transaction.commit()
        browser.open(url(server, "/wide"))
        assert browser.wait_for("#node pre", "id") == '{\n  "id": 9007199254740993,\n  "tags": []\n}'
        browser.wait_for("#node .stat div", "numChildren130")
        browser.wait_for("#node tr", "world:anyonecdrwa")
        browser.click(".pager button", "Next")
        browser.wait_for(".pager", "Page 2")
        assert browser.texts("#children a") == [str(number) for number in range(100, 130)]
        browser.click("#children a", "129")
        browser.wait_for("#node pre.hex", "00000000  ff 00 41")
        browser.wait_for("#children .chosen", "129ephemeral")
        browser.wait_for("#node .owner", f"{hex(client.client_id[0])}, connected from {HOST}:")


def test_a_protected_node_shows_only_while_its_owner_is_signed_in(serve, browser):
    server = serve()
    with server.kazoo(auth_data=[("digest", "ann:pä%41ß")]) as client:
        client.create("/vault", b"hush", acl=[make_digest_acl("ann", "pä%41ß", all=True)])
        client.create("/vault/hush")

    def assert_it_is_hidden():
        browser.wait_for("#node", "does not let you read")
        browser.wait_for("#children .chosen", "vaultprotected")
        browser.wait_for("#widest", "/zookeeper")
        assert "hush" not in browser.texts("body")[0]
        assert "vault" not in browser.texts(".rankings")[0]

    browser.open(url(server, "/vault"))
    assert_it_is_hidden()
    sign_in(browser, "ann", "pä%41ß")
    for selector, text in [("#node pre", "hush"), ("#children", "hush"), ("#widest", "/vault")]:
        browser.wait_for(selector, text)
    browser.click("#account", "Sign out ann")
    assert_it_is_hidden()


def test_a_path_without_its_slash_is_explained_beside_the_root(serve, browser):
    browser.open(url(serve(), "zookeeper"))
    browser.wait_for("#node", "begins with a slash")
    browser.wait_for("#children a", "zookeeper")


def test_a_refused_browser_is_told_why(serve, browser):
    browser.open(url(serve()).replace(HOST, FOREIGN_NAME))
    browser.wait_for("#refused:not([hidden])", "must name it as localhost")
    assert browser.texts("#main[hidden] #figures") == [""]


def test_a_hidden_tab_stops_polling(serve, browser):
    server = serve()
    browser.open(url(server))
    browser.wait_for("#verdict", "Healthy")
    browser.run("""
        const original = fetch;
        window.asked = [];
        window.fetch = (...request) => (asked.push(document.visibilityState), original(...request));""")
    browser.call("/window/minimize")
    wait_until(lambda: browser.run("return document.hidden"), "the tab is hidden")
    # Only time can show that nothing happens: this is longer than any poll's interval.
    time.sleep(2.5)
    browser.run("asked.push('shown again')")
    browser.call("/window/rect", width=800, height=600)
    wait_until(lambda: browser.run("return asked.at(-1) === 'visible'"), "polling goes on")
    assert "hidden" not in browser.run("return asked")
