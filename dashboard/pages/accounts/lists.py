"""The lists of users and of tokens, which work as the console's lists do."""

from django.db.models import Count, Q, QuerySet
from django.utils import timezone
from django_filters import BooleanFilter, ChoiceFilter

from dashboard.accounts.models import Role, Token, User
from dashboard.filters import ListFilter
from dashboard.pages.export import fields
from dashboard.pages.lists import ListPage


class UserFilter(ListFilter):
    searched = ("username",)

    cluster = group = label = None
    role = ChoiceFilter(choices=Role.choices, label="Role")
    is_active = BooleanFilter(label="Enabled")


def _users() -> QuerySet[User]:
    live = Count("tokens", filter=Q(tokens__expires_at__gt=timezone.now()))
    return User.objects.annotate(live_tokens=live).order_by("-is_active", "username")


USERS = ListPage(
    name="users",
    noun="user",
    rows=_users,
    filters=UserFilter,
    menus=("role", "is_active"),
    csv=fields("username", "role", "is_active", "single_sign_on", "last_login", "live_tokens"),
)


class TokenFilter(ListFilter):
    searched = ("name", "prefix")

    cluster = group = label = None
    expired = BooleanFilter(method="by_expiry", label="Expired")

    def by_expiry(self, rows: QuerySet[Token], name: str, expired: bool) -> QuerySet[Token]:
        return (rows.filter if expired else rows.exclude)(expires_at__lte=timezone.now())


def tokens_of(user: User) -> ListPage:
    return ListPage(
        name="tokens",
        noun="token",
        rows=lambda: user.tokens.select_related("parent"),
        filters=TokenFilter,
        menus=("expired",),
        csv={
            "name": "name",
            "role": "effective_role",
            **fields("created_at", "expires_at", "expired", "prefix", "last_used_at"),
        },
        extra=lambda shown: {"person": user},
    )
