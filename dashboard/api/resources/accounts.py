"""Users, and one's own tokens."""

from datetime import datetime
from typing import Any, cast

from django.db.models import QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers

from dashboard.accounts.models import Role, Token, User, digest
from dashboard.accounts.tokens import DEFAULT_DAYS, MAX_DAYS, create_token, in_days, revoke_token
from dashboard.accounts.users import add_user, change_user
from dashboard.api.base import Resource
from dashboard.api.schema import example


class UserSerializer(serializers.ModelSerializer[User]):
    password = serializers.CharField(write_only=True, required=False, trim_whitespace=False)
    single_sign_on = serializers.BooleanField(read_only=True)

    class Meta:
        model = User
        fields = ["id", "username", "role", "is_active", "password", "single_sign_on", "last_login"]
        read_only_fields = ["username", "last_login"]

    def update(self, instance: User, validated_data: dict[str, Any]) -> User:
        return change_user(instance, **validated_data, actor=self.context["request"].user.username)


class NewUserSerializer(UserSerializer):
    class Meta(UserSerializer.Meta):
        read_only_fields = ["is_active", "last_login"]
        extra_kwargs = {"role": {"default": Role.VIEWER}}

    def create(self, validated_data: dict[str, Any]) -> User:
        return add_user(**validated_data, actor=self.context["request"].user.username)


class TokenSerializer(serializers.ModelSerializer[Token]):
    class Meta:
        model = Token
        fields = ["id", "name", "role", "created_at", "expires_at", "prefix", "last_used_at", "parent"]
        extra_kwargs: dict[str, dict[str, Any]] = {
            "prefix": {"help_text": "The secret's first characters. A token from 0.1.0 has none until its next use."},
            "last_used_at": {"help_text": "To the minute. Null if no use was recorded."},
            "parent": {"help_text": "The id of the token that it was made with. Revoking that one revokes it."},
        }


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="The secret. It is shown only here.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token", "idempotency_key"]
        extra_kwargs = TokenSerializer.Meta.extra_kwargs | {
            "idempotency_key": {"write_only": True, "help_text": "Any text. A repeat with it makes no second token."},
            "role": {"default": Role.VIEWER},
            "expires_at": {"required": False, "help_text": f"{DEFAULT_DAYS} days from now unless given."},
        }

    def _latest_expiry(self) -> datetime:
        # Else a leaked token could keep itself alive for ever.
        parent = self.context["request"].auth
        return parent.expires_at if isinstance(parent, Token) else in_days(MAX_DAYS)

    def validate_expires_at(self, expires_at: datetime) -> datetime:
        if not timezone.now() < expires_at <= self._latest_expiry():
            raise serializers.ValidationError(
                f"Must be in the future, within {MAX_DAYS} days, and no later than the token that asks."
            )
        return expires_at

    def create(self, validated_data: dict[str, Any]) -> Any:
        user = self.context["request"].user
        validated_data.setdefault("expires_at", min(in_days(DEFAULT_DAYS), self._latest_expiry()))
        secret = create_token(user, **validated_data, actor=user.username, parent=self.context["request"].auth)
        created = user.tokens.get(digest=digest(secret))
        created.token = secret
        return created


class UserViewSet(mixins.CreateModelMixin, mixins.UpdateModelMixin, Resource):
    """Users, for admins. Setting `is_active` to false ends a user's sessions and tokens."""

    queryset = User.objects.order_by("id")
    read_role = Role.ADMIN

    def get_serializer_class(self) -> type[UserSerializer]:
        return NewUserSerializer if self.action == "create" else UserSerializer


@extend_schema_view(create=extend_schema(examples=example(name="deploy pipeline", role="viewer")))
class TokenViewSet(mixins.CreateModelMixin, mixins.DestroyModelMixin, Resource):
    """Your own API tokens. Deleting one revokes it, and those that were made with it."""

    queryset = Token.objects.none()  # Tells the schema the model.
    write_role = Role.VIEWER
    newest_first = True

    def get_queryset(self) -> QuerySet[Token]:
        user = cast(User, self.request.user)
        # A read-only token must not revoke the stronger ones of its user.
        stronger = [role for role in Role.values if self.request.auth and not user.has_role(role)]
        return user.tokens.exclude(role__in=stronger)

    def get_serializer_class(self) -> type[TokenSerializer]:
        return NewTokenSerializer if self.action == "create" else TokenSerializer

    def perform_destroy(self, instance: Token) -> None:
        revoke_token(instance)
