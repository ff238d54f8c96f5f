"""Every change to a user, from a page, the API, a command or the identity provider, is made and recorded here."""

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from dashboard.accounts.locks import unlock
from dashboard.accounts.models import Role, User
from scheduling.models import SYSTEM_ACTOR, Change


def record(user: User, summary: str, *, actor: str) -> None:
    Change.record(actor=actor, kind="user", subject=user.username, summary=summary)


@transaction.atomic
def add_user(username: str, role: str, *, actor: str, password: str = "", oidc_identity: str = "") -> User:
    user = User(username=User.normalize_username(username), role=role, oidc_identity=oidc_identity)
    user.set_unusable_password()
    if password:
        _set_password(user, password)
    user.full_clean(validate_unique=False, validate_constraints=False)
    try:
        user.save()
    except IntegrityError:
        raise ValidationError({"username": "That name is taken."}) from None
    record(user, f"Added as {role}", actor=actor)
    return user


@transaction.atomic
def change_user(
    user: User, *, actor: str, role: str | None = None, is_active: bool | None = None, password: str = ""
) -> User:
    """Change what is given and return the user as stored."""
    # Locked, so that two admins cannot remove each other at the same moment.
    admins = list(User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True).order_by("pk"))
    user = User.objects.select_for_update().get(pk=user.pk)
    last_admin = admins == [user]
    changes = []
    if role is not None and role != user.role:
        if user.single_sign_on:
            raise ValidationError({"role": f"The role of {user} comes from the identity provider's groups."})
        if last_admin:
            raise ValidationError({"role": "This is the last admin. Make someone else an admin first."})
        changes.append(f"Role changed from {user.role} to {role}")
        user.role = role
    if password:
        _set_password(user, password)
        user.links.all().delete()
        unlock(user.username)
        changes.append("Password set")
    if is_active is not None and is_active != user.is_active:
        if last_admin:
            raise ValidationError({"is_active": "This is the last admin. Make someone else an admin first."})
        user.is_active = is_active
        # Nothing from before comes back to life when they are enabled again.
        user.session_generation += 1
        user.tokens.all().delete()
        user.links.all().delete()
        changes.append("Enabled" if is_active else "Disabled; sessions and tokens ended")
    if changes:
        user.save()
        record(user, ". ".join(changes), actor=actor)
    return user


def free_name(wanted: str) -> str:
    """The name itself if nobody has it, else the name with a number."""
    name, number = wanted, 1
    while name.casefold() == SYSTEM_ACTOR or User.objects.filter(username__iexact=name).exists():
        number += 1
        name = f"{wanted}-{number}"
    return name


def _set_password(user: User, password: str) -> None:
    if user.single_sign_on:
        raise ValidationError({"password": f"{user} signs in through the identity provider, and has no password."})
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from None
    user.set_password(password)
