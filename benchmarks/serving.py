"""`/predict` with no identifier, against its peers and the release: `python -m benchmarks.serving`.

Needs wrk and PostgreSQL. The first run installs the peers.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.servers import load
from benchmarks.servers.peers import PEERS
from tests.harness import running_postgres


def main():
    options = load.options(__doc__, seconds=4)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bodies = load.write_bodies(folder / "patients", load.simulated_patients())
        postgres_url = stack.enter_context(running_postgres()).new_database()
        servers = {
            "Gravida, SQLite": load.gravida(stack, folder / "sqlite"),
            "Gravida, PostgreSQL": load.gravida(stack, folder / "postgres", postgres_url),
            "Gravida as released, SQLite": load.gravida(stack, folder / "release", released=True),
        }
        ours = {
            name: load.Target(f"{one.url}/predict", one.process.pid, lambda: bodies, client.key)
            for name, (one, client) in servers.items()
        }
        peers = {peer.name: load.peer_target(stack, peer, folder) for peer in PEERS}
        load.compare(ours | peers, options.seconds, options.rounds)
        return load.against_the_best(ours["Gravida, SQLite"], peers)


if __name__ == "__main__":
    main()
