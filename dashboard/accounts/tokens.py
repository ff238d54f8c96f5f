import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from dashboard.accounts.models import Token, User, digest, oidc_token_life
from dashboard.accounts.users import record
from scheduling.rules.text import first_few, pluralize

log = logging.getLogger(__name__)

PREFIX = "schedwatch_"  # Lets a secret scanner recognise a leaked token.
SHOWN_LENGTH = len(PREFIX) + 6  # Leaves 168 random bits unknown.
DEFAULT_DAYS = 90
MAX_DAYS = 366
LAST_USE_PRECISION = timedelta(minutes=1)


@transaction.atomic
def create_token(
    user: User,
    name: str,
    expires_at: datetime,
    role: str | None = None,
    *,
    actor: str,
    parent: Token | None = None,
    idempotency_key: str | None = None,
) -> str:
    """Return the new token's secret. Only its hash and its first characters are stored."""
    role = role or user.role
    if not user.has_role(role):
        raise ValidationError({"role": "A token cannot do more than its user."})
    if user.lapsed_for(role):
        raise ValidationError({"user": f"A token would not work until {user} has used single sign-on again."})
    if not _lock_tokens_of(user) or (parent and not user.tokens.filter(pk=parent.pk).exists()):
        raise ValidationError(
            {"user": "The token or account that made this request has just been revoked or disabled."}
        )
    if idempotency_key and (made := user.tokens.filter(idempotency_key=idempotency_key).first()):
        repeated = (
            f"This request already made the token “{made}” ({made.prefix}…), whose secret is not shown again. "
            "If you do not have the secret, revoke that token and make another."
        )
        raise ValidationError({"idempotency_key": repeated})
    secret = PREFIX + secrets.token_hex(24)
    user.tokens.create(
        name=name,
        role=role,
        digest=digest(secret),
        prefix=secret[:SHOWN_LENGTH],
        expires_at=expires_at,
        parent=parent,
        idempotency_key=idempotency_key or None,
    )
    record(user, f"Made the {role} token “{name}”" + (f" with the token “{parent}”" if parent else ""), actor=actor)
    return secret


@transaction.atomic
def revoke_token(token: Token, *, actor: str = "") -> None:
    """The actor is its own user unless another is given."""
    _lock_tokens_of(token.user)
    made = descendants(token)
    # All at once: a cascade recurses, and a long enough chain could then not be revoked.
    deleted, _ = Token.objects.filter(pk__in=[each.pk for each in (token, *made)]).delete()
    if deleted:
        also = f", and {describe_descendants(made)}" if made else ""
        record(token.user, f"Revoked the {token.role} token “{token.name}”{also}", actor=actor or token.user.username)


def descendants(token: Token) -> list[Token]:
    """The tokens that were made with it, those that were made with them, and so on."""
    found = {token.pk: token}
    for later in token.user.tokens.filter(pk__gt=token.pk).order_by("pk"):
        if later.parent_id in found:
            found[later.pk] = later
    return list(found.values())[1:]


def describe_descendants(made: list[Token]) -> str:
    return f"{pluralize(len(made), 'token')} made with it: {first_few(f'“{each}”' for each in made)}"


def record_use(token: Token, secret: str) -> None:
    """A read must not wait or fail for this, so a busy or full database leaves it to the token's next use."""
    now = timezone.now()
    if token.last_used_at and now - token.last_used_at < LAST_USE_PRECISION:
        return
    row = Token.objects.filter(pk=token.pk)
    try:
        with _short_sqlite_wait(), transaction.atomic():
            if row.select_for_update(no_key=True, skip_locked=True).exists():
                row.update(last_used_at=now, prefix=secret[:SHOWN_LENGTH])
    except DatabaseError as error:
        log.debug("A token's use was not stored", extra={"error": str(error)})


def token_life_in_words(role: str) -> str:
    life = oidc_token_life(role)
    return pluralize(life.days, "day") if life.days > 1 else pluralize(life // timedelta(hours=1), "hour")


def in_days(days: int) -> datetime:
    return timezone.now() + timedelta(days=days)


def _lock_tokens_of(user: User) -> bool:
    """Lock the user's row, so that no token is made during a revocation. False if the user is not enabled."""
    return User.objects.select_for_update(no_key=True).filter(pk=user.pk, is_active=True).exists()


@contextmanager
def _short_sqlite_wait() -> Iterator[None]:
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 100")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
