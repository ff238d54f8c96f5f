import json
import logging
import logging.config
import runpy
import socket

import pytest

from dashboard.settings import environment, logs
from dashboard.wsgi import behind_proxy
from tests.support import product

OIDC = {
    "OIDC_ISSUER": "https://id.example.com/",
    "OIDC_CLIENT_ID": "schedwatch",
    "OIDC_CLIENT_SECRET": "hunter2",
    "OIDC_ADMIN_GROUPS": "Site Reliability, /platform ,",
}


@pytest.fixture
def load(monkeypatch):
    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SCHEDWATCH_{name}", value)
        loaded = {}
        for part in ("__init__", "logs", "security", "signin"):
            loaded |= runpy.run_path(environment.__file__.replace("environment.py", f"{part}.py"))
        return loaded

    return load


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://user:hunter2@db/name"),
        ("DATABASE_URL", "postgres://user:hunter2@db:port/name"),
        ("DATABASE_URL", "postgres://user:12/hunter2@db/name"),
        ("DATABASE_URL", "postgres://user:12#hunter2@db/name"),
        ("DATABASE_URL", "postgres://user:hunter2@db"),
        ("REDIS_URL", "hunter2@redis:6379"),
        ("PUBLIC_URL", "schedwatch.example.com"),
        ("PUBLIC_URL", "https://"),
        ("PUBLIC_URL", "https://example.com/schedwatch"),
        ("PUBLIC_URL", "https://user:hunter2@example.com"),
        ("PROXY_COUNT", "0"),
        ("TRUSTED_PROXIES", "ingress.example.com"),
        ("LOG_FORMAT", "xml"),
        ("OIDC_ISSUER", "http://id.example.com"),
        ("OIDC_CLIENT_ID", ""),
        ("OIDC_ADMIN_GROUPS", ""),
    ],
)
def test_a_bad_value_is_named_and_not_repeated(load, name, value):
    with pytest.raises(SystemExit, match=f"SCHEDWATCH_{name} ") as stop:
        load(**OIDC | {name: value})
    assert "hunter2" not in str(stop.value)


def test_a_data_folder_that_is_a_file_is_named(load, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="SCHEDWATCH_DATA_DIR cannot be used"):
        load(DATA_DIR=str(tmp_path / "file"))


def test_values_are_read_as_people_write_them(load):
    loaded = load(PUBLIC_URL=" https://Watch.Example.com:443/\n", ALERT_URLS="json://a\n  json://b ", **OIDC)
    assert loaded["CSRF_TRUSTED_ORIGINS"] == ["https://watch.example.com"]
    assert loaded["ALERT_URLS"] == ["json://a", "json://b"]
    assert loaded["OIDC"].issuer == "https://id.example.com"
    assert loaded["OIDC"].roles == (("Site Reliability", "admin"), ("/platform", "admin"))


@pytest.mark.parametrize(
    ("trusted", "peer", "believed"),
    [
        ("", "127.0.0.1", True),
        ("", "172.18.0.1", True),
        ("", "10.244.1.7", True),
        ("", "fd00::7", True),
        ("", "203.0.113.9", False),
        ("", "2001:db8::9", False),
        ("203.0.113.0/24, 10.0.0.1", "203.0.113.9", True),
        ("203.0.113.0/24, 10.0.0.1", "10.244.1.7", False),
    ],
)
def test_only_a_trusted_peer_names_the_client(load, settings, trusted, peer, believed):
    settings.TRUSTED_PROXIES = load(TRUSTED_PROXIES=trusted)["TRUSTED_PROXIES"]
    environ = {"REMOTE_ADDR": peer, "HTTP_X_FORWARDED_FOR": "192.0.2.1"}
    seen = behind_proxy(lambda environ, start_response: environ["REMOTE_ADDR"])(environ, None)
    assert seen == ("192.0.2.1" if believed else peer)


def test_postgresql_and_a_given_key_need_no_data_folder(load, tmp_path):
    loaded = load(DATABASE_URL="postgres://user:a%2Fb@db/name?sslmode=require", SECRET_KEY="given")
    database = loaded["DATABASES"]["default"]
    assert (database["PASSWORD"], database["OPTIONS"]["sslmode"]) == ("a/b", "require")
    assert not loaded["DATA_DIR"].exists()


def test_an_instance_keeps_its_key_and_shares_no_cookie_with_another(load, tmp_path):
    first, again, other = load(), load(), load(DATA_DIR=str(tmp_path / "other"))
    for name in ("SECRET_KEY", "SESSION_COOKIE_NAME", "CSRF_COOKIE_NAME"):
        assert first[name] == again[name] != other[name]


def test_both_log_formats_show_fields_on_one_line_and_leave_out_the_request():
    record = logging.makeLogRecord({"msg": "Polled", "cluster": "two\nlines", "request": "/accounts/link/?key=secret"})
    build = logging.config.DictConfigurator({}).configure_formatter
    as_text, as_json = (build(dict(logs.FORMATTERS[name])).format(record) for name in ("text", "json"))
    assert as_text.endswith('Polled cluster="two\\nlines"')
    assert json.loads(as_json)["cluster"] == "two\nlines"
    assert "secret" not in as_text + as_json


@pytest.mark.real
def test_an_https_public_url_is_all_that_the_deploy_check_needs(tmp_path):
    env = product.environment(tmp_path, PUBLIC_URL="https://schedwatch.example.com")
    result = product.schedwatch("check", "--deploy", env=env)
    assert (result.stdout, result.stderr) == ("System check identified no issues (2 silenced).\n", "")


@pytest.mark.real
def test_a_database_that_is_down_gives_one_line(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"postgres://user:hunter2@127.0.0.1:{not_listening.getsockname()[1]}/name"
        result = product.schedwatch("token", "pipeline", env=product.environment(tmp_path, DATABASE_URL=url))
    (line,) = result.stderr.splitlines()
    assert line.startswith("schedwatch: Cannot open the database")
    assert "hunter2" not in line
