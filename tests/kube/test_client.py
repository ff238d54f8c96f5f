import gzip
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dashboard.demo import manifests
from dashboard.demo.plane import LIMITED, PRODUCT
from dashboard.demo.processes import free_port
from scheduling.kube import client as client_module
from scheduling.kube import loop, resources
from scheduling.kube.config.entries import Cluster
from scheduling.kube.endpoint import Endpoint
from scheduling.kube.errors import Refused, Unreachable
from tests.kube.connecting import Bench, at
from tests.support.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
NODES = "/api/v1/nodes"


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


def reply(body, status=200, *headers):
    return "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "\r\n"]).encode() + body


def chunks(*parts):
    return CHUNKED + b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts)


def get(client, timeout=30):
    return client.request("GET", "/", timeout=timeout)


async def follow(client, seen, path="/", **options):
    with closing(await client.stream(path, **{"timeout": 30} | options)) as stream:
        while lines := await stream.lines():
            seen += lines
    return seen


def watch(client, path="/", **options):
    return loop.run(follow(client, [], path, **options))


@pytest.mark.real
def test_requests_and_watches_share_one_connection(bench, cluster):
    client = bench.client(at(cluster) | {"proxy-url": bench.tunnel(cluster)}, {"token": cluster.tokens[PRODUCT]})
    created = json.loads(client.request("POST", NODES, body=manifests.node("a", labels={"x": "1"})))
    patched = client.request("PATCH", f"{NODES}/a", body={"metadata": {"labels": {"x": None}}})
    assert b"\n" not in patched.strip() and "x" not in json.loads(patched)["metadata"]["labels"]
    with pytest.raises(Refused, match="409 Conflict") as raised:
        client.request("DELETE", f"{NODES}/a", body={"preconditions": {"uid": "another"}})
    assert json.loads(raised.value.body)["reason"] == "Conflict"
    assert len(json.loads(client.request("GET", "/openapi/v3/api/v1", timeout=60))["paths"]) > 50  # Compressed.
    query = {"watch": "true", "timeoutSeconds": "1", "resourceVersion": created["metadata"]["resourceVersion"]}
    assert [json.loads(line)["type"] for line in watch(client, NODES, query=query)] == ["MODIFIED"]
    client.request("GET", NODES)
    assert len(bench.connections) == 1


@pytest.mark.real
def test_a_proxys_answer_is_not_taken_for_the_start_of_a_watch(bench, cluster):
    client = bench.client(at(cluster) | {"proxy-url": bench.tunnel(cluster)}, {"token": cluster.tokens[LIMITED]})
    with pytest.raises(Refused, match="403"):
        watch(client, NODES)


@pytest.mark.real
def test_refusals_carry_the_servers_words(bench, cluster):
    with pytest.raises(Refused, match=r'403 Forbidden: nodes is forbidden: User "limited"') as raised:
        watch(bench.client(at(cluster), {"token": cluster.tokens[LIMITED]}), NODES)
    assert raised.value.status == 403
    with pytest.raises(Refused, match=r"^the server did not accept our credentials \(401\)$"):
        get(bench.client(at(cluster), {"token": "revoked"}))


@pytest.mark.real
def test_lines_arrive_at_once_and_close_ends_every_watch(bench, cluster):
    client = bench.client(at(cluster), {"token": cluster.tokens[PRODUCT]})
    query = {"watch": "true", "resourceVersion": cluster.api.get(NODES)["metadata"]["resourceVersion"]}
    seen = []
    watches = [loop.submit(follow(client, seen, NODES, query=query, timeout=60)) for _ in range(8)]
    cluster.api.create(manifests.node("a"))
    eventually(lambda: [json.loads(line)["object"]["metadata"]["name"] for line in seen] == ["a"] * 8)
    client.close()
    assert all("closed on our side" in str(each.exception(30)) for each in watches)
    with pytest.raises(Unreachable):
        get(client)


@pytest.mark.parametrize("start", [OK[:-2], OK + b"X: ", OK + b"Content-Length: 99999\r\n\r\n", CHUNKED + b"fffff\r\n"])
def test_the_timeout_bounds_a_server_that_trickles(bench, start):
    def trickle(sock):
        sock.sendall(start)
        while not bench.over.wait(0.01):
            sock.sendall(b"H")

    with pytest.raises(Unreachable, match=r"^timed out waiting for 127\.0\.0\.1:\d+$"):
        get(bench.answering(trickle), timeout=0.2)


@pytest.mark.slow
def test_a_stream_outlives_its_timeout_until_it_falls_silent(bench):
    def talk(sock):
        sock.sendall(CHUNKED)
        for _ in range(30):
            sock.sendall(b"2\r\na\n\r\n")
            bench.over.wait(0.24)
        bench.over.wait()

    seen = []
    with pytest.raises(Unreachable, match="timed out"):
        loop.run(follow(bench.answering(talk), seen, timeout=6))
    assert seen == [b"a"] * 30


@pytest.mark.parametrize("stage", ["name lookup", "handshake", "answer"])
def test_close_unblocks_a_request(bench, monkeypatch, stage):
    reached = threading.Event()

    def hang(*_, **__):
        reached.set()
        bench.over.wait()
        raise OSError

    address = bench.listen(hang).replace("127.0.0.1", "localhost")
    client = bench.client({"server": f"{'http' if stage == 'answer' else 'https'}://{address}"})
    if stage == "name lookup":
        monkeypatch.setattr(socket, "getaddrinfo", hang)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(get, client, 60)
        assert reached.wait(30)
        client.close()
        assert "closed on our side" in str(call.exception(30))


CUT = {
    "nothing": b"",
    "short body": reply(b"a\nb\n")[:-2],
    "no last chunk": chunks(b"a\n"),
    "half a chunk": chunks(b"a\nb\n")[:-4],
}


@pytest.mark.parametrize("call", [get, watch])
@pytest.mark.parametrize("answer", CUT.values(), ids=list(CUT))
def test_a_cut_answer_is_never_taken_for_whole_or_asked_for_again(bench, answer, call):
    with pytest.raises(Unreachable, match="closed before the answer was complete"):
        call(bench.answering(answer))
    assert len(bench.heard) == 1


def test_lines_are_whole_however_they_are_chunked(bench):
    assert watch(bench.answering(chunks(b"a", b"b\nc\n\nd", b"e", b"\nf", b""))) == [b"ab", b"c", b"de", b"f"]


def test_a_connection_that_the_server_closed_is_not_used_again(bench):
    client = bench.answering(reply(b"a"))
    for _ in range(2):
        assert get(client) == b"a"
        eventually(lambda: bench.connections[-1].fileno() == -1)


def test_a_stream_left_early_does_not_spoil_the_next_request(bench):
    def answer(sock):
        sock.sendall(chunks(b"a\n") if len(bench.heard) == 1 else reply(b"b"))
        bench.over.wait()

    async def leave_early():
        with closing(await client.stream("/")) as stream:
            assert await stream.lines() == [b"a"]
            raise ValueError("the caller's own")

    client = bench.answering(answer)
    with pytest.raises(ValueError, match="the caller's own"):
        loop.run(leave_early())
    assert get(client) == b"b"


@pytest.mark.real
def test_descriptors_above_1024(bench, cluster):
    resources.raise_open_file_limit()
    while (taken := os.open(os.devnull, os.O_RDONLY)) < 1100:
        bench.callback(os.close, taken)
    os.close(taken)
    assert bench.client(at(cluster), {"token": cluster.tokens[PRODUCT]}).request("GET", "/readyz") == b"ok"


def test_a_name_that_cannot_be_looked_up_is_asked_for_again(bench, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    port = bench.listen(lambda sock: (sock.recv(999), sock.sendall(reply(b"a")))).partition(":")[2]
    client = bench.client({"server": f"http://localhost:{port}"})
    with monkeypatch.context() as patched:
        patched.setattr(socket, "getaddrinfo", unknown)
        with pytest.raises(Unreachable, match=f"^cannot look up the address of localhost:{port}$"):
            get(client)
    assert get(client) == b"a"


def test_sizes_are_limited(bench, monkeypatch):
    monkeypatch.setattr(client_module, "MAX_RESPONSE_BYTES", 2**20)
    monkeypatch.setattr(client_module, "MAX_LINE_BYTES", 2**20)
    assert len(get(bench.answering(reply(bytes(2**20))))) == 2**20
    for answer in (reply(bytes(2**20 + 1)), reply(gzip.compress(bytes(2**24)), 200, "Content-Encoding: gzip")):
        with pytest.raises(Unreachable, match="larger than 1 MiB"):
            get(bench.answering(answer))
    with pytest.raises(Unreachable, match="longer than 1 MiB"):
        watch(bench.answering(chunks(bytes(2**21))))


def test_compression(bench):
    packed = gzip.compress(b"abc")
    assert get(bench.answering(reply(packed, 200, "Content-Encoding: gzip"))) == b"abc"
    assert get(bench.answering(reply(b"abc"), **{"disable-compression": True})) == b"abc"
    assert [b"gzip" in head for head in bench.heard] == [True, False]
    with pytest.raises(Unreachable):
        get(bench.answering(reply(packed[:-4], 200, "Content-Encoding: gzip")))


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("9999", 300), ("9" * 400, None), ("-1", None), ("nan", None)]
)
def test_retry_after(bench, header, seconds):
    with pytest.raises(Refused) as raised:
        get(bench.answering(reply(b"", 429, f"Retry-After: {header}")))
    assert (raised.value.status, raised.value.retry_after, len(bench.heard)) == (429, seconds, 1)


def test_a_redirect_is_not_followed(bench):
    with pytest.raises(Refused, match="302 Found, a redirect"):
        get(bench.answering(reply(b"<html>", 302, "Location: /elsewhere")))
    assert len(bench.heard) == 1


def test_an_error_page_cannot_repeat_the_token_or_steer_a_terminal(bench):
    with pytest.raises(Refused) as raised:
        get(bench.answering(reply(b"bad\x1b[2J\nvery-secret-value", 502), {"token": "very-secret-value"}))
    assert str(raised.value) == "the server answered 502 Bad Gateway: bad [2J [hidden]"
    assert b"very-secret-value" not in raised.value.body


def test_failures_are_told_in_plain_words(bench):
    closed = f"127.0.0.1:{free_port()}"
    refusing = bench.listen(lambda sock: (sock.recv(999), sock.sendall(reply(b"", 407))))
    cases = [
        ({"server": f"https://{closed}"}, f"connection refused by {closed}"),
        ({"proxy-url": f"http://me:password@{closed}"}, f"connection refused by proxy {closed}"),
        ({"proxy-url": f"socks5://me:password@{closed}"}, f"connection refused by proxy {closed}"),
        ({"proxy-url": refusing}, f"proxy {refusing} answered 407 when asked for 127.0.0.1:1"),
        ({"server": f"https://{refusing}"}, f"TLS with {refusing} failed: "),
    ]
    for cluster, message in cases:
        with pytest.raises(Unreachable) as raised:
            get(bench.client(cluster))
        assert str(raised.value).startswith(message)
    with pytest.raises(Unreachable, match="did not answer in valid HTTP"):
        get(bench.answering(b"SSH-2.0\r\n"))


@pytest.mark.parametrize(
    ("host", "proxied"), [("a.example", True), ("a.corp.example", False), ("192.0.2.7", False), ("127.0.0.1", False)]
)
def test_proxy_variables_choose_the_route(monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", ".corp.example,192.0.2.0/24")
    assert str(Endpoint(Cluster(server=f"https://{host}"))) == f"{host}:443" + " through proxy 127.0.0.1:3128" * proxied


def test_a_probe_thread_has_no_large_package_left_to_import():
    """Two threads that import `requests` at once can each get half of it."""
    code = "import sys, scheduling.kube.client; print({'requests', 'kubernetes.config'} - sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
