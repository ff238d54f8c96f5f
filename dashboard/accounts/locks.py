"""How many wrong passwords django-axes allows before it locks a name."""

from typing import Any

from axes.helpers import get_client_username
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest
from django.utils import timezone

FROM_ONE_ADDRESS = 5
# Addresses are cheap: a botnet has many, and whoever shares the proxy's network can claim any.
FROM_ALL_ADDRESSES = 50


def failure_limit(request: HttpRequest, credentials: dict[str, Any] | None) -> int:
    recent = AccessAttempt.objects.filter(
        username=get_client_username(request, credentials),
        attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME,
    )
    wrong = recent.aggregate(wrong=Sum("failures_since_start", default=0))["wrong"]
    return FROM_ONE_ADDRESS if wrong < FROM_ALL_ADDRESSES else 0
