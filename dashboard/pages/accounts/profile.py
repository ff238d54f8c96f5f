"""A person's own password and API tokens."""

from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from dashboard.accounts.models import Role, Token, User
from dashboard.accounts.tokens import (
    create_token,
    descendants,
    describe_descendants,
    in_days,
    revoke_token,
    token_life_in_words,
)
from dashboard.accounts.users import change_user
from dashboard.pages.accounts.forms import FirstPasswordForm, NextPasswordForm, TokenForm
from dashboard.pages.accounts.lists import tokens_of
from dashboard.pages.accounts.signin import CAME_BY_LINK, rate_limit_passwords
from dashboard.pages.dialogs import Confirmation, confirm
from dashboard.pages.forms import add_errors, posted
from dashboard.pages.links import url
from dashboard.pages.lists import list_view


def password(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    if user.single_sign_on:
        return render(request, "accounts/password.html")
    # A link is how someone who forgot their password gets in.
    needs_old = user.has_usable_password() and not request.session.get(CAME_BY_LINK)
    form = (NextPasswordForm if needs_old else FirstPasswordForm)(user, posted(request))
    if form.is_bound and (refusal := rate_limit_passwords(request)):
        return refusal
    if not form.is_valid():
        return render(request, "accounts/password.html", {"form": form})
    request.user = change_user(user, actor=user.username, password=form.cleaned_data["new_password1"])
    update_session_auth_hash(request, request.user)
    request.session.pop(CAME_BY_LINK, None)
    messages.success(request, "Your password is set. Your other sessions have ended.")
    return redirect("/")


def tokens(request: HttpRequest) -> HttpResponseBase:
    return list_view(tokens_of(cast(User, request.user)))(request)


@never_cache
def add_token(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = TokenForm(user, posted(request))
    secret = None
    if form.is_valid():
        fields = dict(form.cleaned_data)
        try:
            secret = create_token(user, expires_at=in_days(fields.pop("days")), **fields, actor=user.username)
        except ValidationError as error:
            if "idempotency_key" in error.message_dict:
                messages.warning(request, error.messages[0])
                return redirect("accounts:tokens")
            add_errors(form, error)
    life = {role: token_life_in_words(role) for role in Role.values}
    # No redirect: the secret would have to be stored to survive one.
    return render(request, "accounts/token.html", {"form": form, "secret": secret, "life": life})


def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    user = cast(User, request.user)
    token = get_object_or_404(Token.objects.all() if user.can_administer else user.tokens.all(), pk=pk)

    def act(actor: str) -> str:
        revoke_token(token, actor=actor)
        return url("saved")

    preview = ["Every program that uses it is refused from now on. It cannot be brought back."]
    if made := descendants(token):
        preview.append(f"This also revokes {describe_descendants(made)}.")
    whose = "the" if token.user == user else f"{token.user}'s"
    confirmation = Confirmation(f"Revoke {whose} token “{token}”", "Revoke the token", preview, danger=True)
    return confirm(request, confirmation, forms.Form(posted(request)), act)
