from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from dashboard.accounts.models import OIDC_TOKENS, Token, User, digest


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        token = Token.objects.select_related("user").filter(digest=digest(key), user__is_active=True).first()
        if token is None:
            raise AuthenticationFailed("This token is unknown, or was revoked.")
        if token.expired:
            raise AuthenticationFailed("This token has expired.")
        if token.user.lapsed:
            raise AuthenticationFailed(
                f"{token.user} has not used single sign-on for {OIDC_TOKENS.days} days. "
                "This token works again once they sign in. Give a pipeline a local user of its own."
            )
        token.user.role = token.effective_role  # For this request only; never saved.
        return token.user, token
