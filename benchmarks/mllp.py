"""HL7 v2 messages stored and acknowledged a second: over MLLP, over HTTP, and as one batch.

Each message is a different simulated woman's tolerance test from the last four weeks. It starts
her record, and yields a reading and her tasks. The peer is python-hl7's own MLLP server, which
parses and acknowledges but stores and assesses nothing.
"""

import argparse
import asyncio
import multiprocessing
import random
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import count
from statistics import median, quantiles

import sqlalchemy as sa
from hl7.mllp import start_hl7_server

from gravida.interop.hl7.tables import outbox, readings
from gravida.platform.clock import Clock
from gravida.records.tables import records
from gravida.records.task_tables import tasks
from tests.harness import Site, free_port, postgres_programs, running_postgres, wait_until

CONNECTIONS = 8
RUNS = 3
TODAY = Clock().today()
END = b"\x1c\r"

chance, numbers = random.Random(1), count(1)


def oru(sender):
    number, day = next(numbers), f"{TODAY - timedelta(chance.randint(1, 28)):%Y%m%d}"
    results = [
        ("49051-6^Gestational age", chance.randint(24, 30), "wk"),
        ("39156-5^BMI", round(chance.uniform(19, 40), 1), "kg/m2"),
        ("14996-3^Glucose, fasting", round(chance.uniform(3.8, 5.6), 1), "mmol/L"),
        ("51597-3^Glucose, 1 h", round(chance.uniform(5, 11), 1), "mmol/L"),
        ("14995-5^Glucose, 2 h", round(chance.uniform(4, 9.5), 1), "mmol/L"),
    ]
    born = f"{chance.randint(1982, 2005)}0{chance.randint(1, 9)}15"
    segments = [
        f"MSH|^~\\&|{sender}|NORTH|GRAVIDA|CLINIC|{day}113000+0100||ORU^R01^ORU_R01|M{number}|P|2.5.1",
        f"PID|1||{chance.getrandbits(40)}^^^NORTH^MR||Example^Eve^A||{born}|F|||1 High St^^Town",
        "PV1|1|O|ANTENATAL^^^NORTH||||1001^Example^Ann^^^Dr",
        f"ORC|RE|P{number}^EHR|F{number}^LIS||CM",
        f"OBR|1|P{number}^EHR|F{number}^LIS|81324-6^OGTT^LN|||{day}080000{'|' * 18}F",
        *(
            f"OBX|{place}|NM|{code}^LN||{value}|{unit}^^UCUM||N|||F|||{day}110000"
            for place, (code, value, unit) in enumerate(results, 1)
        ),
        "NTE|1|L|Fasted for 10 hours. Load taken within 5 minutes.",
    ]
    return ("\r".join(segments) + "\r").encode()


def as_frame(message):
    return b"\x0b" + message + END


def as_request(key, message):
    head = f"POST /hl7 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
    return f"{head}Content-Length: {len(message)}\r\n\r\n".encode() + message


async def drive(port, payloads, end):
    """Each connection waits for an ACK before it sends again. Returns the rate and the p99."""
    waits = []

    async def feed(own):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for payload in own:
            began = time.perf_counter()
            writer.write(payload)
            assert b"MSA|AA|" in await reader.readuntil(end)
            waits.append(time.perf_counter() - began)
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(feed(payloads[n::CONNECTIONS]) for n in range(CONNECTIONS)))
    return len(payloads) / (time.perf_counter() - began), 1000 * quantiles(waits, n=100)[98]


def measure(port, messages, sender="LIS", wrap=as_frame, end=END):
    runs = [
        asyncio.run(drive(port, [wrap(oru(sender)) for _ in range(messages)], end))
        for _ in range(RUNS)
    ]
    return median(rate for rate, _ in runs), median(wait for _, wait in runs)


async def peer(reader, writer):
    with suppress(asyncio.IncompleteReadError):
        while True:
            writer.writemessage((await reader.readmessage()).create_ack())


async def destination(reader, writer):
    with suppress(asyncio.IncompleteReadError):
        while True:
            id = (await reader.readuntil(END)).split(b"|", 10)[9]
            writer.write(as_frame(b"MSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|%s\r" % id))


def serve(start, handler, port, ready):
    async def run():
        server = await start(handler, "127.0.0.1", port)
        ready.set()
        await server.serve_forever()

    asyncio.run(run())


@contextmanager
def in_own_process(start, handler):
    port, ready = free_port(), multiprocessing.Event()
    process = multiprocessing.Process(target=serve, args=(start, handler, port, ready))
    process.start()
    try:
        ready.wait()
        yield port
    finally:
        process.kill()


def rows_in(site, table, *where):
    with site.database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*where))


def gravida(site, messages):
    port = free_port()
    server = site.serve("--mllp-port", port)
    yield "MLLP", *measure(port, messages)

    with in_own_process(asyncio.start_server, destination) as there:
        profile = {"destination": f"mllp://127.0.0.1:{there}"}
        sender = {"application": "TWO-WAY", "facility": "NORTH", "profile": profile}
        server.admin.post("/hl7/senders", json=sender).raise_for_status()
        yield "MLLP, while the readings go back out", *measure(port, messages, "TWO-WAY")
        wait_until(lambda: rows_in(site, outbox, outbox.c.status == "sent") == RUNS * messages, 60)

    request = partial(as_request, server.client.key)
    yield "POST /hl7", *measure(server.port, messages, wrap=request, end=b"MSA|AA|")

    batch = b"BHS|^~\\&\r" + b"".join(oru("LIS") for _ in range(messages)) + b"BTS|%d\r" % messages
    began = time.perf_counter()
    assert server.client.post("/hl7", content=batch).text.count("MSA|AA|") == messages
    yield f"POST /hl7, one batch of {messages:,}", messages / (time.perf_counter() - began), None
    sent = (3 * RUNS + 1) * messages
    assert rows_in(site, readings) == rows_in(site, records) == sent <= rows_in(site, tasks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1000, help="in each run")
    parser.add_argument("--sqlite-only", action="store_true")
    options = parser.parse_args()
    with in_own_process(start_hl7_server, peer) as port:
        usual, wait = measure(port, options.messages)
    print(f"| Server | {CONNECTIONS} connections | Messages/s | × peer | p99 ms |")
    print("|---|---|--:|--:|--:|")
    print(f"| python-hl7, storing nothing | MLLP | {usual:,.0f} | 1.00 | {wait:.1f} |")
    ratios = {}
    with ExitStack() as stack:
        urls = {"SQLite": None}
        if postgres_programs() and not options.sqlite_only:
            urls["PostgreSQL"] = stack.enter_context(running_postgres()).new_database()
        for name, url in urls.items():
            with tempfile.TemporaryDirectory() as home, closing(Site(home, url)) as site:
                for way, rate, wait in gravida(site, options.messages):
                    figures = f"{rate:,.0f} | {rate / usual:.2f} | {f'{wait:.1f}' if wait else ''}"
                    print(f"| Gravida on {name} | {way} | {figures} |", flush=True)
                    ratios[name, way] = rate / usual
    return ratios["SQLite", "MLLP"]


if __name__ == "__main__":
    main()
