from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.pages.accounts import profile, signin, users

app_name = "accounts"
urlpatterns = [
    path("login/", signin.PasswordSignIn.as_view(), name="login"),
    path("logout/", login_not_required(LogoutView.as_view()), name="logout"),
    path("link/", signin.by_link, name="link"),
    path("oidc/", signin.oidc_start, name="oidc"),
    path("oidc/callback/", signin.oidc_callback, name="oidc_callback"),
    path("password/", profile.password, name="password"),
    path("tokens/", profile.tokens, name="tokens"),
    path("tokens/add/", profile.add_token, name="add_token"),
    path("tokens/<int:pk>/revoke/", profile.revoke, name="revoke_token"),
    path("users/", users.users, name="users"),
    path("users/add/", users.add, name="add_user"),
    path("users/<int:pk>/", users.change, name="user"),
    path("users/<int:pk>/tokens/", users.tokens, name="user_tokens"),
]
