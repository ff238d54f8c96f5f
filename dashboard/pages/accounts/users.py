"""The pages on which admins manage users."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from dashboard.accounts.models import Role, User
from dashboard.accounts.roles import role_required
from dashboard.accounts.users import add_user, change_user
from dashboard.pages.accounts.forms import AddUserForm, ChangeUserForm
from dashboard.pages.accounts.lists import USERS, tokens_of
from dashboard.pages.forms import posted
from dashboard.pages.lists import list_view

users = role_required(Role.ADMIN)(list_view(USERS))


@role_required(Role.ADMIN)
def add(request: HttpRequest) -> HttpResponse:
    form = AddUserForm(posted(request))
    if form.is_valid():
        try:
            person = add_user(**form.cleaned_data, actor=request.user.get_username())
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, f"Added {person}.")
            return redirect("accounts:users")
    return render(request, "accounts/user.html", {"form": form})


@role_required(Role.ADMIN)
def change(request: HttpRequest, pk: int) -> HttpResponse:
    person = get_object_or_404(User, pk=pk)
    form = ChangeUserForm(person, posted(request))
    if form.is_valid():
        try:
            person = change_user(person, **form.changes(), actor=request.user.get_username())
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, f"Saved {person}." if form.has_changed() else "Nothing was changed.")
            if person != request.user:
                return redirect("accounts:users")
            update_session_auth_hash(request, person)
            return redirect("accounts:users" if person.can_administer else "/")
    return render(request, "accounts/user.html", {"form": form, "person": person})


@role_required(Role.ADMIN)
def tokens(request: HttpRequest, pk: int) -> HttpResponseBase:
    return list_view(tokens_of(get_object_or_404(User, pk=pk)))(request)
