import secrets
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from dashboard.accounts.models import Token, User, digest
from dashboard.accounts.users import record

PREFIX = "schedwatch_"  # Lets a secret scanner recognise a leaked token.
DEFAULT_DAYS = 90
MOST_DAYS = 366


@transaction.atomic
def create_token(user: User, name: str, expires_at: datetime, role: str | None = None, *, actor: str) -> str:
    """Return the new token's secret. Only its hash is stored."""
    role = role or user.role
    if not user.has_role(role):
        raise ValidationError({"role": "A token cannot do more than its user."})
    if user.lapsed:
        raise ValidationError({"user": f"A token would not work until {user} has used single sign-on again."})
    secret = PREFIX + secrets.token_hex(24)
    user.tokens.create(name=name, role=role, digest=digest(secret), expires_at=expires_at)
    record(user, f"Made the {role} token “{name}”", actor=actor)
    return secret


@transaction.atomic
def revoke_token(token: Token) -> None:
    token.delete()
    record(token.user, f"Revoked the {token.role} token “{token.name}”", actor=token.user.username)


def in_days(days: int) -> datetime:
    return timezone.now() + timedelta(days=days)
