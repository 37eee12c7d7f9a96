"""Crashes, outages, and several processes on one database."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from gravida.interop.hl7.tables import messages
from tests.harness import Site, free_port, running_postgres, wait_until
from tests.interop.hl7.lab import (
    FASTING,
    ONE_HOUR,
    TWO_HOURS,
    WEEKS,
    Destination,
    Lab,
    Line,
    ack_code,
    fasting,
    gist,
    message,
    obr,
    obx,
    pid,
    unique,
)


def patient_of(oru):
    return oru.split("\r")[1].split("|")[3]


def test_a_kill_loses_no_acknowledged_message_and_no_reading(each_site, listen):
    server, port, acknowledged = listen(each_site), free_port(), []
    lab = Lab(server, destination=f"mllp://127.0.0.1:{port}")

    def feed():
        with suppress(ConnectionError), Line.to(server.mllp_port) as line:
            while reply := line.ask(fasting(patient=(id := unique()), id=id, sender=lab.name)):
                assert "MSA|AA|" in reply
                acknowledged.append(id)

    with ThreadPoolExecutor() as pool:
        feeds = [pool.submit(feed) for _ in range(4)]
        wait_until(lambda: len(acknowledged) > 200)
        os.killpg(server.process.pid, signal.SIGKILL)
    for done in feeds:
        done.result()
    with each_site.database.read() as connection:
        stored = set(connection.scalars(sa.select(messages.c.control_id)))
    assert stored >= set(acknowledged)
    listen(each_site, mllp_port=server.mllp_port)
    with Destination(port) as destination:
        wait_until(lambda: len(destination.received) >= len(stored), what="every reading")
    assert sorted(map(patient_of, destination.received)) == sorted(stored)


def test_workers_share_the_port_and_agree_on_resends_orders_and_delivery(
    each_site, listen, destination
):
    server = listen(each_site, "--workers", 2)
    lab, patients = Lab(server, destination=destination.url), [unique() for _ in range(15)]
    draws = [obx(FASTING, 85), obx(ONE_HOUR, 150), obx(TWO_HOURS, 120)]
    texts = [
        message(pid(patient), obr(patient), obx(WEEKS, 26, "wk"), draw, sender=lab.name)
        for patient in patients
        for draw in draws
    ]

    def send(text):
        with Line.to(server.mllp_port) as line:
            return line.ask(text)

    with ThreadPoolExecutor(6) as pool:
        acks = list(pool.map(send, [text for text in texts for _ in range(2)]))
    assert acks[::2] == acks[1::2]
    assert {ack_code(ack) for ack in acks} == {"AA"}
    wait_until(lambda: not lab.listed("outbox", status="waiting"))
    queued = [one["control_id"] for one in lab.listed("outbox", limit=100)][::-1]
    assert [text.split("|")[9] for text in destination.received] == queued
    for patient in patients:
        hers = [gist(text)[0] for text in destination.received if patient_of(text) == patient]
        assert hers == ["incomplete", "incomplete", "normal"]


@pytest.mark.slow
def test_a_kill_in_mid_delivery_is_taken_over(each_site, listen):
    server = listen(each_site)
    with Destination(verdict=lambda text: None) as destination:
        lab = Lab(server, destination=destination.url)
        lab.send(obx(FASTING, 130))
        lab.send(obx(FASTING, 80, status="C"))
        wait_until(lambda: destination.received)
        server.kill()
        destination.verdict = lambda text: "AA"
        listen(each_site)
        wait_until(lambda: gist(destination.received[-1])[0] == "normal")
    assert destination.received[0] == destination.received[-2]


@pytest.mark.slow
@pytest.mark.usefixtures("postgres")
def test_while_the_database_is_down_senders_are_told_to_try_again(tmp_path, listen):
    with running_postgres() as cluster, closing(Site(tmp_path, cluster.new_database())) as site:
        server, text = listen(site), fasting()
        with Line.to(server.mllp_port) as line:
            cluster.stop()
            assert "send the message again" in (reply := line.ask(text))
            assert ack_code(reply) == "AR"
            assert ack_code(line.ask(fasting(acks="AL|NE"))) == "CE"
            cluster.start()
            wait_until(lambda: ack_code(line.ask(text)) == "AA")
        assert "Unexpected" not in server.output
