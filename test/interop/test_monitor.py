"""--http and the terminal, as Chromium, promtool and a person on call see them."""

import http.client
import json
import os
import pty
import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest
from playwright.sync_api import expect, sync_playwright

from runner import Ingest
from stack import install, services
from stack.process import HOST, answers, free_port
from stack.settings import ROOT, environment

GENERATE = ("--table", "sightings", "--event_interval", "2", "--checkpoint", "300")
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"

expect.set_options(timeout=60_000)


@pytest.fixture
def ingest(binary, tmp_path):
    """With the embedded catalog."""
    return Ingest(binary, tmp_path, {})


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=install.chromium())


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@contextmanager
def watched(ingest, *args):
    """Yields a run that is ready, and its address."""
    address = f"{HOST}:{free_port()}"
    with ingest.start(*args, "--http", address) as run:
        run.wait_until(lambda: answers(f"http://{address}/readyz"))
        yield run, address


def get(address, path):
    connection = http.client.HTTPConnection(address, timeout=30)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def metric(address, name):
    found = re.search(rf"^{name}{{.*}} (\S+)$", get(address, "/metrics")[1], re.MULTILINE)
    return float(found[1])


def figure(page, name):
    return page.locator("#figures div", has=page.get_by_text(name, exact=True)).locator("dd")


def promtool(*args, stdin=""):
    command = [install.promtool(), *args]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_page_follows_a_run_and_loads_nothing_from_elsewhere(ingest, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    with watched(ingest, *GENERATE) as (_, address):
        page.goto(f"http://{address}/")
        expect(page.locator("#state")).to_have_text("Healthy")
        expect(page.locator("#sink")).to_contain_text("sightings")
        expect(page.locator("#checkpoints tr").first).to_be_visible()
        for moving in (
            figure(page, "Rows committed"),
            page.locator("#checkpoints tr").first,
            page.locator("#throughput svg"),
            page.locator("#table"),
        ):
            expect(moving).not_to_have_text(moving.text_content())
        assert errors == []

    expect(page.locator("#state")).to_have_text("Not answering")
    assert all(url.startswith(f"http://{address}/") for url in requests)


def test_a_rejected_record_that_holds_html_stays_text(ingest, page, tmp_path):
    dialogs = []
    page.on("dialog", lambda dialog: dialogs.append(dialog.message) or dialog.dismiss())
    source = ingest.file({"id": n} for n in range(100)).rename(tmp_path / "<b>bold.jsonl")
    flags = ("--from", source, "--follow", "--schema", "id long", "--checkpoint", "300")
    with watched(ingest, *flags, "--table", "ids") as (run, address):
        page.goto(f"http://{address}/")
        expect(page.locator("#rejects")).to_contain_text("No record has been rejected")
        record = json.dumps({"id": MARKUP + "x" * 200})
        with source.open("a") as out:
            print(record, file=out)

        expect(page.locator("#rejects code")).to_have_text(record)
        expect(page.locator("#rejects")).to_contain_text("<b>bold.jsonl line 101")
        expect(page.locator("#rejects-go-to")).to_contain_text("ids_rejects")
        assert page.locator("main :is(img, script), #rejects b, h1 b").count() == 0
        assert dialogs == []

        page.set_viewport_size({"width": 360, "height": 700})
        page.reload()
        expect(page.locator("#rejects code")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert re.search(r"rejected 1 record, kept in .*ids_rejects\n.* line 101: ", run.output())


def test_the_page_follows_the_colour_scheme(ingest, page):
    with watched(ingest, *GENERATE) as (_, address):
        page.goto(f"http://{address}/")
        brightness = {}
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
            brightness[scheme] = sum(map(int, re.findall(r"\d+", colour))) / 3
    assert brightness["dark"] < 50 < 200 < brightness["light"]


def test_promtool_accepts_the_metrics(ingest):
    with watched(ingest, *GENERATE) as (run, address):
        run.wait_until(lambda: metric(address, "ingest_checkpoints_total") >= 2)
        promtool("check", "metrics", stdin=get(address, "/metrics")[1])
        for name in ("read_bytes_total", "commit_duration_seconds_count", "table_data_files"):
            assert metric(address, f"ingest_{name}") > 0
        committed = metric(address, "ingest_committed_rows_total")
    assert 0 < committed <= ingest.status("sightings")["rows"]


def test_promtool_accepts_the_alert_rules():
    promtool("check", "rules", ROOT / "docker/alerts.yml")


def test_health_turns_bad_in_a_catalog_outage_and_recovers(binary, minio, page, tmp_path):
    port = free_port()
    with ExitStack() as outage:
        catalog = outage.enter_context(services.rest_catalog(tmp_path / "rest", minio, port))
        ingest = Ingest(binary, tmp_path, catalog.env() | {"INGEST_DATABASE": "outage"})
        with watched(ingest, *GENERATE) as (run, address):
            run.wait_until(lambda: metric(address, "ingest_checkpoints_total"))
            assert get(address, "/healthz") == (200, "ok\n")
            page.goto(f"http://{address}/")

            outage.close()
            run.wait_until(lambda: not answers(f"http://{address}/healthz"))
            code, reason = get(address, "/healthz")
            assert (code, "commits are not landing" in reason) == (503, True)
            assert get(address, "/readyz")[0] == 200
            expect(page.locator("#state")).to_have_text("Stalled")
            before = metric(address, "ingest_committed_rows_total")

            with services.rest_catalog(tmp_path / "rest", minio, port):
                run.wait_until(lambda: answers(f"http://{address}/healthz"))
                expect(page.locator("#state")).to_have_text("Healthy")
                assert metric(address, "ingest_committed_rows_total") > before
                assert run.stop() == 0


def test_a_terminal_gets_a_progress_bar_that_gives_way_to_the_summary(binary, tmp_path):
    screen, terminal = pty.openpty()
    command = [binary, *GENERATE, "--count", "1500"]
    env = environment({"TERM": "xterm"})
    output = b""
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=terminal) as run:
        os.close(terminal)
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while data := os.read(screen, 4096):
                output += data
    os.close(screen)
    assert run.returncode == 0
    assert re.search(r"█+░+ \d+% · [\d,]+ rows · .*last commit", output.decode())
    left = [line.split("\r\x1b[K")[-1] for line in output.decode().split("\r\n")]
    assert not any("█" in line or "░" in line for line in left)
    assert left[-2].startswith("wrote 1,500 rows to ")
