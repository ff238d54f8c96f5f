import asyncio
import socket

from scheduling.kube import loop
from scheduling.kube.resting import RestingSockets


def test_a_round_reads_the_sockets_that_have_data_and_still_rest():
    async def rounds():
        resting, seen, done = RestingSockets(), [], asyncio.Event()
        pairs = {name: socket.socketpair() for name in ("failing", "woken", "quiet", "last")}
        names = {ours.fileno(): name for name, (ours, _) in pairs.items()}

        def read(number):
            seen.append(names[number])
            pairs[names[number]][0].recv(1)
            if names[number] == "failing":
                resting.discard(pairs["woken"][0].fileno())
                raise RuntimeError
            done.set()

        for name, (ours, theirs) in pairs.items():
            resting.add(ours.fileno(), read)
            if name != "quiet":
                theirs.send(b"x")
        await done.wait()
        done.clear()
        pairs["quiet"][1].close()
        await done.wait()
        for pair in pairs.values():
            resting.discard(pair[0].fileno())
            for each in pair:
                each.close()
        return seen

    assert loop.run(asyncio.wait_for(rounds(), 30)) == ["failing", "last", "quiet"]
