"""Pages that try to hang the browser, or to use up its memory.

Each page is empty without JavaScript, so ``engine = "auto"`` sends it to the browser. A page that
allocates stops at about 1.5GB, so that a broken limit cannot harm the machine.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

from tests.support.sites import Handler, Reply, Site, scripted

SPIN = "for (;;);"
EVERY_TURN = "const repeat = work => setInterval(() => { for (let n = 100; n--; ) work() });"
_SHELL = '<html><body><div id="app"></div>'

# These pages never become ready.
FAILING = {
    "loop-before-load": scripted(SPIN),
    "loop-after-load": scripted(f"onload = () => setTimeout(() => {{ {SPIN} }})"),
    "endless-dialogs": scripted('for (;;) alert("again")'),
    "endless-logging": scripted('for (;;) console.log("x".repeat(1000))'),
    "endless-reloads": scripted("location.reload()"),
    "growing-heap": scripted(
        f"const kept = []; while (kept.length < 190) kept.push(Array(1e6).fill(0.5)); {SPIN}"
    ),
    "growing-buffers": scripted(
        f"const kept = []; while (kept.length < 150) kept.push(new Int8Array(1e7).fill(1)); {SPIN}"
    ),
    "growing-dom": scripted(
        f'for (let n = 0; n < 8e6; n++) app.append(document.createElement("p")); {SPIN}'
    ),
    "huge-html": scripted("""app.hidden = true;
        const text = "word ".repeat(2e5);
        for (let n = 0; n < 100; n++) app.append(text)"""),
    "huge-script": Reply(f'{_SHELL}<script src="/huge.js"></script>'),
    "unanswered-script": Reply(f'{_SHELL}<script src="/unanswered"></script>'),
}
# This page fills a process that all pages share, so the whole browser must be replaced.
OVERLOADING = {
    "growing-database": Reply(f"""{_SHELL}<script>
        const opening = indexedDB.open("db"), part = new Uint8Array(6e4);
        let count = 0;
        opening.onupgradeneeded = () => opening.result.createObjectStore("parts");
        opening.onsuccess = function fill() {{
            const change = opening.result.transaction("parts", "readwrite");
            for (let n = 500; n--; )
                change.objectStore("parts").put(crypto.getRandomValues(part), count++);
            if (count < 25000) change.oncomplete = fill;
        }}</script><script src="/unanswered"></script>"""),
}
# These pages show the title "shown", whatever else they do.
USABLE = {
    "one-dialog": scripted('alert("hello"); confirm("sure?"); show("shown")'),
    "endless-requests": scripted(
        f'show("shown"); let sent = 0; {EVERY_TURN} repeat(() => fetch("/data/" + sent++))'
    ),
    "unanswered-request": scripted('show("shown"); fetch("/unanswered")'),
    "endless-response": scripted('show("shown"); fetch("/endless").then(reply => reply.text())'),
    "endless-popups": scripted(f"""show("shown"); {EVERY_TURN}
        const link = Object.assign(document.createElement("a"), {{href: "/", target: "_blank"}});
        repeat(() => {{ open("/"); link.click() }})"""),
    "loop-in-worker": scripted(
        f'show("shown"); new Worker(URL.createObjectURL(new Blob(["{SPIN}"])))'
    ),
    "loop-on-unload": scripted(f"""show("shown");
        onbeforeunload = onpagehide = onunload = () => {{ {SPIN} }};
        navigation.onnavigate = () => {{ {SPIN} }}"""),
}


class HangingSite(Site):
    """Serves each of the pages above at ``/NAME``, and a harmless one at ``/good``."""

    def __init__(self, host="127.0.0.1"):
        super().__init__(host)
        self.RequestHandlerClass = StreamingHandler
        by_name = FAILING | OVERLOADING | USABLE
        self.pages = {f"/{name}": reply for name, reply in by_name.items()}
        self.pages |= {
            "/good": scripted('show("shown")'),
            "/unanswered": lambda: self.opened.wait() and Reply(),
            "/endless": self._drip,
            "/huge.js": lambda: repeat(b"/**/" * 2**18, 1500),
        }

    def _drip(self):
        while not self.opened.wait(0.1):
            yield b" " * 1024


class StreamingHandler(Handler):
    """Also accepts an iterator of bytes as a reply."""

    def send_reply(self, reply):
        if not isinstance(reply, Iterator):
            super().send_reply(reply)
            return
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            for part in reply:
                self.wfile.write(part)
