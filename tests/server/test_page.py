"""The page, in Chromium with a file for its microphone."""

import base64
import shutil

import numpy as np
import pytest

import nnetkit
from nnetkit.io.wav import Wave, wav_bytes
from tests.support import toy_recognizer as toy
from tests.support.processes import wait_until
from tests.support.serving import PATIENCE, client, served
from tests.support.speech_folders import tones

webdriver = pytest.importorskip("selenium.webdriver")

DROP = """
const [name, encoded] = arguments, dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], name));
document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
"""
# A browser takes steady tones for noise, and would filter them out.
WITHOUT_FILTERS = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
const audio = { noiseSuppression: false, echoCancellation: false, autoGainControl: false };
navigator.mediaDevices.getUserMedia = async () => (window.microphone = await open({ audio }));
"""


def wav_file(samples, rate=44100):
    return wav_bytes(Wave(np.atleast_2d(samples).astype(np.float32), rate))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs a browser: apt-get install chromium chromium-driver")
    speech = tmp_path_factory.mktemp("microphone") / "speech.wav"
    speech.write_bytes(wav_file(tones("_ low high _ _ _", 44100)))  # it is played in a loop
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (
        *("headless", "no-sandbox", "disable-dev-shm-usage"),  # as containers need
        *("disable-background-networking", "disable-component-update", "no-proxy-server"),
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # it reaches nothing else
        *("use-fake-ui-for-media-stream", "use-fake-device-for-media-stream"),
        f"use-file-for-fake-audio-capture={speech}",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def visit(browser, port):
    browser.get(f"http://127.0.0.1:{port}/")


def drop(browser, name, data):
    browser.execute_script(DROP, name, base64.b64encode(data).decode())


def text(browser, name):
    return browser.find_element("id", name).text


def last_status(browser):
    wait_until(browser.find_element("id", "listen").is_enabled, PATIENCE)
    return text(browser, "status")


def test_the_microphone_is_transcribed_and_let_go(browser, port):
    visit(browser, port)
    browser.execute_script(WITHOUT_FILTERS)
    browser.find_element("id", "listen").click()
    wait_until(lambda: text(browser, "guess"), PATIENCE)
    wait_until(lambda: "low high" in text(browser, "lines").splitlines(), PATIENCE)
    browser.find_element("id", "stop").click()
    assert last_status(browser) == "Done."
    assert browser.execute_script("return microphone.active") is False


def test_a_dropped_file_and_a_chosen_one_are_transcribed(browser, port, tmp_path):
    visit(browser, port)
    speech = tones("low high _ _ _ _ _ _ high", 44100)
    drop(browser, "opposite phases.wav", wav_file([speech, -speech]))
    assert (last_status(browser), text(browser, "lines")) == ("Done.", "low high\nhigh")
    (tmp_path / "talk.wav").write_bytes(wav_file(tones("high low"), 8000))
    browser.find_element("id", "file").send_keys(str(tmp_path / "talk.wav"))
    wait_until(lambda: text(browser, "lines") == "high low", PATIENCE)


def test_words_and_file_names_stay_text(browser, tmp_path):
    toy.write_folder(tmp_path)
    (tmp_path / "words.txt").write_text('<eps> 0\n<unk> 1\n<b>&amp;"</b> 2\n')
    with served(nnetkit.load_speech_model(tmp_path)) as port:
        visit(browser, port)
        drop(browser, "talk.wav", wav_file(tones("low high"), 8000))
        assert (last_status(browser), text(browser, "lines")) == ("Done.", '<unk> <b>&amp;"</b>')
        drop(browser, "<i>notes</i>.txt", b"no audio")
        assert last_status(browser) == "The browser cannot read <i>notes</i>.txt as audio."


def test_a_full_or_stopped_server_is_reported(browser, model):
    with served(model, max_connections=1) as port:
        visit(browser, port)
        browser.find_element("id", "listen").click()
        wait_until(lambda: text(browser, "status") == "Listening…", PATIENCE)
    assert "the connection was lost" in last_status(browser)
    with served(model, max_connections=1) as port, client(port):
        visit(browser, port)
        drop(browser, "talk.wav", wav_file(tones("low"), 8000))
        assert "The server is full" in last_status(browser)


def test_the_page_of_another_port_cannot_connect(browser, model, port):
    connect = """
    const [port, done] = arguments, socket = new WebSocket(`ws://127.0.0.1:${port}`);
    socket.onopen = () => done(true);
    socket.onerror = () => done(false);
    """
    browser.get(f"http://127.0.0.1:{port}/absent")  # the real page's policy would forbid it too
    with served(model) as other:
        assert not browser.execute_async_script(connect, other)
    with served(model, allow_origin=f"http://127.0.0.1:{port}") as other:
        assert browser.execute_async_script(connect, other)
