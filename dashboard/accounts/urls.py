from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.accounts.views import admin, own, signin

app_name = "accounts"
urlpatterns = [
    path("login/", signin.PasswordSignIn.as_view(), name="login"),
    path("logout/", login_not_required(LogoutView.as_view()), name="logout"),
    path("link/", signin.by_link, name="link"),
    path("oidc/", signin.oidc_start, name="oidc"),
    path("oidc/callback/", signin.oidc_callback, name="oidc_callback"),
    path("password/", own.password, name="password"),
    path("tokens/", own.tokens, name="tokens"),
    path("tokens/add/", own.add_token, name="add_token"),
    path("tokens/<int:pk>/revoke/", own.revoke, name="revoke_token"),
    path("users/", admin.users, name="users"),
    path("users/add/", admin.add, name="add_user"),
    path("users/<int:pk>/", admin.change, name="user"),
]
