import hashlib
from datetime import timedelta

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Value
from django.db.models.functions import Lower
from django.utils import timezone

from scheduling.models import SYSTEM_ACTOR

# We learn someone's groups only as they sign in, so this is how long what they hold outlives a change to those.
OIDC_SESSION = timedelta(hours=24)
OIDC_VIEWER_TOKENS = timedelta(days=7)


class Role(models.TextChoices):
    """Each role may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


def rank(role: str) -> int:
    return Role.values.index(role)


def oidc_token_life(role: str) -> timedelta:
    """How long after its user's last single sign-on a token works. One that can change things ends with the session."""
    return OIDC_VIEWER_TOKENS if role == Role.VIEWER else OIDC_SESSION


def validate_not_reserved(username: str) -> None:
    if username.casefold() == SYSTEM_ACTOR:
        raise ValidationError(f"The name “{SYSTEM_ACTOR}” is kept for automatic actions.")


def digest(secret: str) -> str:
    """Hash a secret. Ours are long and random, so a fast hash without salt is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        """Names are unique in any case, so any case signs in."""
        return self.alias(lower=Lower("username")).get(lower=Lower(Value(username)))

    def create_user(self, username: str, password: str | None = None, role: str = Role.VIEWER) -> "User":
        user = self.model(username=username, role=role)
        user.set_password(password)
        user.full_clean()
        user.save()
        return user


class User(AbstractBaseUser):
    username = models.CharField(
        "name", max_length=150, unique=True, validators=[UnicodeUsernameValidator(), validate_not_reserved]
    )
    role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    is_active = models.BooleanField("enabled", default=True)
    # The provider's issuer and subject. Nothing else, not a name or an e-mail address, ties an identity to a user.
    oidc_identity = models.TextField(blank=True, editable=False)
    # Part of each session's hash: counting it up ends them all, for good.
    session_generation = models.PositiveIntegerField(default=0, editable=False)

    objects = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="unique_name_in_any_case", violation_error_message="That name is taken."
            ),
            models.UniqueConstraint(
                fields=["oidc_identity"], condition=~models.Q(oidc_identity=""), name="unique_oidc_identity"
            ),
        ]

    def has_role(self, role: str) -> bool:
        return self.is_active and rank(self.role) >= rank(role)

    @property
    def can_operate(self) -> bool:
        return self.has_role(Role.OPERATOR)

    @property
    def can_administer(self) -> bool:
        return self.has_role(Role.ADMIN)

    @property
    def single_sign_on(self) -> bool:
        return bool(self.oidc_identity)

    def lapsed_for(self, role: str) -> bool:
        """Whether the user's last single sign-on is too old for their tokens of this role to work."""
        return self.single_sign_on and (
            self.last_login is None or timezone.now() - self.last_login > oidc_token_life(role)
        )

    @property
    def lapsed_tokens(self) -> str:
        """Which of their tokens wait for a sign-in, in words."""
        if self.lapsed_for(Role.VIEWER):
            return "tokens"
        return "tokens above viewer" if self.lapsed_for(self.role) else ""

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}.{self.session_generation}"


class Token(models.Model):
    """An API token. It acts with its own role or its user's present one, whichever is lower."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    role = models.CharField(max_length=10, choices=Role)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField()
    # These are nullable since SQLite rebuilds a table for any other new column, and then reuses revoked tokens' ids.
    # The token that it was made with.
    parent = models.ForeignKey("self", on_delete=models.CASCADE, null=True, editable=False, related_name="+")
    # The secret's first characters. A token from 0.1.0 has none until its next use.
    prefix = models.CharField(max_length=20, null=True, editable=False)  # noqa: DJ001
    last_used_at = models.DateTimeField(null=True, editable=False)
    # Of the request that made it, so that a repeat of that request makes no other.
    idempotency_key = models.CharField(max_length=100, null=True, blank=True)  # noqa: DJ001

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    @property
    def effective_role(self) -> str:
        return min(self.role, self.user.role, key=rank)

    @property
    def expired(self) -> bool:
        return self.expires_at <= timezone.now()


class SignInLink(models.Model):
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="links")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"
