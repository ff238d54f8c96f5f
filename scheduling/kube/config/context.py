"""One cluster and the way to connect to it."""

import base64
import ipaddress
from dataclasses import dataclass, field
from urllib.parse import unquote

from msgspec.structs import replace
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from scheduling.kube.config.configfile import Unusable
from scheduling.kube.config.entries import Cluster, User


@dataclass(frozen=True, slots=True)
class Context:
    """Equal to another exactly when the way to connect is the same."""

    name: str
    server: str = ""
    source: str = field(default="", compare=False)
    problem: str = ""
    cluster: Cluster = field(default_factory=Cluster, repr=False, hash=False)
    user: User = field(default_factory=User, repr=False, hash=False)
    namespace: str = field(default="default", compare=False)  # Where kubectl would put an object that names none.


def make_context(name: str, source: str, cluster: Cluster, user: User) -> Context:
    server = ""
    try:
        secure = cluster.files or cluster.certificate_authority_data or cluster.insecure_skip_tls_verify
        url = _url("server", cluster.server, ("https", "http"), "https" if secure or user.has_credentials else "http")
        server = Url(url.scheme, None, url.host, url.port, url.path).url.rstrip("/")
        user = _effective_user(user, url)
        if cluster.proxy_url:
            proxy = _url("proxy-url", cluster.proxy_url, ("http", "https", "socks5"), "http")
            cluster = replace(cluster, proxy_url=proxy.url)
        _check(cluster, user)
    except Unusable as error:
        return Context(name, server, source, f"{source}: {error}")
    return Context(name, server, source, "", replace(cluster, server=server), user)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _url(key: str, text: str, schemes: tuple[str, ...], default_scheme: str) -> Url:
    text = text.strip()
    if not text:
        raise Unusable(f"the cluster has no `{key}`")
    try:
        url = parse_url(text if "://" in text else f"{default_scheme}://{text}")
    except LocationParseError:
        url = Url()
    if not url.host or url.scheme not in schemes:
        raise Unusable(f"the cluster's `{key}` is not a valid {' or '.join(schemes)} URL")
    return url


def _effective_user(user: User, url: Url) -> User:
    """Keep what kubectl would sign in with."""
    if url.scheme == "http" and not is_loopback(url.host or ""):
        # Credentials never cross a network in clear text.
        return User(
            as_user=user.as_user, as_uid=user.as_uid, as_groups=user.as_groups, as_user_extra=user.as_user_extra
        )
    if url.auth and not user.has_credentials:
        username, _, password = url.auth.partition(":")
        return replace(user, username=unquote(username), password=unquote(password))
    return replace(user, exec=None) if user.has_fixed_credentials else user


def _check_base64(key: str, text: str) -> None:
    try:
        base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Unusable(f"`{key}` is not base64") from None


def _check(cluster: Cluster, user: User) -> None:
    _check_base64("certificate-authority-data", cluster.certificate_authority_data)
    _check_base64("client-certificate-data", user.client_certificate_data)
    _check_base64("client-key-data", user.client_key_data)
    if cluster.insecure_skip_tls_verify and (cluster.certificate_authority or cluster.certificate_authority_data):
        raise Unusable("the cluster has both a certificate authority and `insecure-skip-tls-verify`; remove one")
    if user.has_certificate != bool(user.client_key or user.client_key_data):
        raise Unusable("the user needs both `client-certificate` and `client-key`")
    if user.password and not (user.username or user.token):
        raise Unusable("the user has a `password` without `username`")
    if not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra):
        raise Unusable("the user has `as-groups`, `as-uid` or `as-user-extra` without `as`")
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise Unusable(f'kubectl has dropped the "{user.auth_provider.name}" auth-provider; use an exec plugin')
    if user.exec and user.exec.interactive_mode == "Always":
        raise Unusable("the credential plugin needs a terminal (`interactiveMode: Always`), and gets none")
