import json
import os

import pytest
import yaml

from scheduling.kube.config import configfile, kubeconfig
from scheduling.kube.config.kubeconfig import Catalog
from tests.kube.connecting import config, script, write

TOKEN = "very-secret-value"
CLEAN = config(user={"token": TOKEN}, name="münchen")
TEXT = yaml.safe_dump(CLEAN, allow_unicode=True)


def read(*paths, patterns=()):
    return Catalog([str(path) for path in paths], patterns).read()


def named(*names):
    return config() | {"contexts": [config(name=name)["contexts"][0] for name in names]}


SAVED = {
    "JSON": json.dumps(CLEAN).encode(),
    "JSON with tabs": json.dumps(CLEAN, indent="\t").encode(),
    "JSON with a byte-order mark": json.dumps(CLEAN, ensure_ascii=False).encode("utf-8-sig"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16, from PowerShell": TEXT.encode("utf-16"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "comments and document markers": f"# für alle\n---\n{TEXT}\n---\n".encode(),
    "stale current-context": yaml.safe_dump(CLEAN | {"current-context": "gone"}).encode(),
    "nulls and empty values": TEXT.replace("    token:", "    exec: null\n    client-key: ''\n    token:").encode(),
    "unknown fields": TEXT.replace("    server:", "    colour: red\n    server:").encode(),
    "a slash after the server": TEXT.replace("127.0.0.1:1", "127.0.0.1:1/").encode(),
    "a server without a scheme": TEXT.replace("https://", "").encode(),
    "merge keys": f"base: &base {{token: {TOKEN}}}\n{TEXT.replace(f'token: {TOKEN}', '<<: *base')}".encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=list(SAVED))
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    clean = read(write(tmp_path / "clean", CLEAN))
    assert clean.contexts["münchen"].user.token == TOKEN
    assert read(tmp_path / "saved") == clean


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
REFUSED = {
    "bad YAML at the token": (TEXT.replace(TOKEN, f"{TOKEN}: ["), "not valid YAML or JSON: line 16"),
    "token read as a tag": (TEXT.replace(TOKEN, f"!{TOKEN}"), "line 16"),
    "token read as an alias": (TEXT.replace(TOKEN, f"*{TOKEN}"), "line 16"),
    "Latin-1": (TEXT.encode("latin-1"), "not UTF-8 text"),
    "only a token": (TOKEN, "not a kubeconfig"),
    "another manifest": ("kind: Secret", "not a kubeconfig"),
    "two files joined": (TEXT + TEXT, "line 18: a second `clusters`"),
    "two documents": (f"{TEXT}---\n{TEXT}", "several YAML documents"),
    "contexts as a map": ("contexts: {a: b}", "`contexts` is not a list"),
    "nameless context": ("contexts: [{context: {}}]", "entry 1 of `contexts` needs a `name`"),
    "number as a name": ("contexts: [{name: 007, context: {}}]", "in quotes"),
    "bad number": ("a: !!int ''", "cannot be read"),
    "empty": ("", "holds no context"),
    "empty lists": ("clusters: []\ncontexts: null\nusers: []", "holds no context"),
    "deep": ("[" * 41 + "]" * 41, "nested more than 40 deep"),
    "deep enough to overflow the stack": ("[" * 500_000, "nest"),
    "aliases that multiply": (BOMB, "more than 200,000 values"),
    "an alias inside itself": ("users: &a [*a]", "more than 200,000 values"),
    "too large": ("#" * (configfile.MAX_FILE_BYTES + 1), "larger than 16 MiB"),
}


@pytest.mark.parametrize(("data", "cause"), REFUSED.values(), ids=list(REFUSED))
def test_a_bad_file_is_named_with_its_cause_and_not_quoted(tmp_path, data, cause):
    path = tmp_path / "bad"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    listing = read(path)
    [problem] = listing.problems
    assert not listing.contexts
    assert problem.startswith(f"{path}: ") and cause in problem and TOKEN not in problem


UNUSABLE = {
    "no server": ({"server": ""}, {}, "has no `server`"),
    "bad server": ({"server": f"https://u:{TOKEN}@host:port"}, {}, "`server` is not a valid"),
    "bad proxy": ({"proxy-url": f"ftp://u:{TOKEN}@host"}, {}, "`proxy-url` is not a valid"),
    "authority and no checks": ({"certificate-authority": "ca", "insecure-skip-tls-verify": True}, {}, "remove one"),
    "blank token": ({}, {"token": None}, "`token` is empty"),
    "token as a list": ({}, {"token": [TOKEN]}, "$.token"),
    "certificate without key": ({}, {"client-certificate": "crt"}, "needs both"),
    "key without certificate": ({}, {"client-key": "key"}, "needs both"),
    "password without user name": ({}, {"password": TOKEN}, "without `username`"),
    "groups without user": ({}, {"as-groups": ["a"]}, "without `as`"),
    "old GKE provider": ({}, {"auth-provider": {"name": "gcp"}}, "use an exec plugin"),
    "plugin without command": ({}, {"exec": {"apiVersion": "v1"}}, "`command`"),
    "plugin that prompts": (
        {},
        {"exec": {"apiVersion": "v1", "command": "x", "interactiveMode": "Always"}},
        "terminal",
    ),
}


@pytest.mark.parametrize(("cluster", "user", "cause"), UNUSABLE.values(), ids=list(UNUSABLE))
def test_a_broken_context_says_why_and_harms_no_other(tmp_path, cluster, user, cause):
    document = config(cluster, user)
    document["clusters"].append({"name": "good", "cluster": {"server": "https://127.0.0.1:2"}})
    document["contexts"].append({"name": "good", "context": {"cluster": "good"}})
    listing = read(write(tmp_path / "config", document))
    assert cause in listing.contexts["east"].problem
    assert listing.contexts["good"].problem == ""
    assert TOKEN not in repr(listing)


def test_a_name_that_looks_like_a_date_stays_as_typed(tmp_path):
    (tmp_path / "config").write_text(TEXT.replace("münchen", "2030-13-01"))
    assert list(read(tmp_path / "config").contexts) == ["2030-13-01"]


def test_no_secret_shows_in_a_context(tmp_path):
    cluster = {"server": f"https://u:{TOKEN}@[::1]:6443/k8s/c-1", "proxy-url": f"http://u:{TOKEN}@127.0.0.1:3"}
    context = read(write(tmp_path / "config", config(cluster))).contexts["east"]
    assert context.server == "https://[::1]:6443/k8s/c-1"
    assert context.user.password == TOKEN
    assert TOKEN not in f"{context} {context.user} {context.cluster}"


def test_credentials_never_cross_a_network_in_clear_text(tmp_path):
    document = config({"server": "http://gateway.example"}, {"token": TOKEN, "as": "viewer"})
    user = read(write(tmp_path / "config", document)).contexts["east"].user
    assert (user.token, user.as_user) == ("", "viewer")


def test_a_context_changes_only_with_the_way_to_connect(tmp_path):
    path = write(tmp_path / "config", config())
    catalog = Catalog([str(path)])
    first = catalog.read().contexts["east"]
    unrelated = config({"extensions": [{"name": "cluster_info", "extension": {"last-update": "now"}}]})
    unrelated["contexts"][0]["context"]["namespace"] = "other"
    write(path, unrelated)
    assert {catalog.read().contexts["east"]} == {first}
    for changed in (config({"tls-server-name": "a"}), config(user={"token": "a"}), config(user={"as": "a"})):
        write(path, changed)
        assert catalog.read().contexts["east"] != first


def test_an_unchanged_file_is_not_parsed_again_and_no_plugin_runs(tmp_path, monkeypatch):
    catalog = Catalog([str(write(tmp_path / "config", config(user=script(tmp_path / "plugin", "true"))))])
    first = catalog.read()
    monkeypatch.delattr(configfile, "parse")
    assert catalog.read() == first
    assert not (tmp_path / "runs").exists()


def test_a_file_cut_anywhere_keeps_its_contexts_and_signs_in_as_nobody_else(tmp_path):
    document = named("east", "west") | {"users": config(user={"token": TOKEN})["users"]}
    whole = yaml.safe_dump(document)
    path = tmp_path / "config"
    other = write(tmp_path / "other", config(user={"token": "another"}, name="other"))
    for length in range(len(whole)):
        path.write_text(whole)
        catalog = Catalog([str(path), str(other)])
        before = catalog.read()
        path.write_text(whole[:length])
        contexts = catalog.read().contexts
        assert list(contexts) == ["east", "west", "other"], length
        assert contexts["east"].problem or contexts["east"].user.token[:1] == TOKEN[0], length
        assert contexts["other"] == before.contexts["other"]
        path.write_text(whole)
        assert catalog.read() == before


def test_added_contexts_appear_and_removed_ones_go(tmp_path):
    folder = write(tmp_path / "all" / "a", named("east", "west")).parent
    catalog = Catalog([str(folder)])
    assert list(catalog.read().contexts) == ["east", "west"]
    write(folder / "a", named("east"))
    write(folder / "b", named("north"))
    assert list(catalog.read().contexts) == ["east", "north"]
    write(folder / "a", config() | {"contexts": None})
    assert list(catalog.read().contexts) == ["north"]
    (folder / "b").unlink()
    assert not catalog.read().contexts


def mount(folder, version, files):
    """Lay files out as the kubelet does for a Secret."""
    for name, document in files.items():
        write(folder / version / name, document)
    (folder / "..next").symlink_to(version)
    (folder / "..next").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")


def test_mounted_secrets_each_keep_their_own_admin_and_may_rotate(tmp_path):
    east, west = tmp_path / "all" / "east", tmp_path / "all" / "west"
    mount(east, "..1", {"config": config(user={"token": "one"})})
    mount(west, "..1", {"config": config(user={"tokenFile": "token"}, name="west"), "token": "two"})
    catalog = Catalog([str(tmp_path / "all")])
    listing = catalog.read()
    assert listing.problems == []
    assert listing.contexts["east"].user.token == "one"
    assert listing.contexts["west"].user.token_file == str(west / "token")
    mount(east, "..2", {"config": config(user={"token": "three"})})
    assert catalog.read().contexts["east"].user.token == "three"


def test_only_files_named_together_share_entries(tmp_path, monkeypatch):
    whole = config(user={"tokenFile": "token"})
    parts = [write(tmp_path / "all" / key / "config", {key: whole[key]}) for key in ("contexts", "clusters", "users")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [*parts, tmp_path / "absent", ""])))
    listing = read()
    assert listing.problems == []
    assert listing.contexts["east"].user.token_file == str(tmp_path / "all" / "users" / "token")
    assert 'cluster "cluster" is not defined' in read(tmp_path / "all").contexts["east"].problem


def test_a_name_used_twice_hides_no_cluster(tmp_path):
    for name, port in (("a", 1), ("b", 2), ("copy", 1), ("d/b", 3)):
        write(tmp_path / name, config({"server": f"https://127.0.0.1:{port}"}, name="default"))
    catalog = Catalog([str(tmp_path)])
    listing = catalog.read()
    ports = {name: context.server[-1] for name, context in listing.contexts.items()}
    assert ports == {"default": "1", "default (b)": "2", "default (d/b)": "3"}
    assert 'is called "default (b)"' in listing.problems[0]
    (tmp_path / "a").write_text("{")
    assert list(catalog.read().contexts) == list(ports)


@pytest.mark.parametrize(
    ("patterns", "chosen"),
    [(["prod-*"], ["prod-1", "prod-[1]"]), (["prod-[1]"], ["prod-[1]"]), (["*/a", "prod-?"], ["prod-1", "arn:aws/a"])],
)
def test_contexts_are_chosen_by_name_or_pattern(tmp_path, patterns, chosen):
    path = write(tmp_path / "config", named("prod-1", "prod-[1]", "arn:aws/a"))
    listing = read(path, patterns=[*patterns, "typo"])
    assert list(listing.contexts) == chosen
    assert listing.problems == ['no context matches "typo"']


def test_a_pipe_is_read_once():
    reader, writer = os.pipe()
    os.write(writer, TEXT.encode())
    os.close(writer)
    catalog = Catalog([f"/dev/fd/{reader}"])
    first = catalog.read()
    assert list(first.contexts) == ["münchen"]
    assert catalog.read() == first
    os.close(reader)


def test_sources_are_tried_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", write(tmp_path / "account" / "token", "x").parent)
    assert read().problems == [f"{os.environ['KUBECONFIG']}: no such file or directory"]
    monkeypatch.delenv("KUBECONFIG")
    assert read().contexts["in-cluster"].server == "https://[::1]:1"
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    (tmp_path / "account" / "namespace").write_text("runners")
    assert read().contexts["in-cluster"].namespace == "runners"
    write(tmp_path / ".kube" / "config", named("home"))
    assert list(read().contexts) == ["home"]
    monkeypatch.setenv("KUBECONFIG", str(write(tmp_path / "variable", named("variable"))))
    assert list(read().contexts) == ["variable"]
    assert list(read(write(tmp_path / "a:b", named("option"))).contexts) == ["option"]
