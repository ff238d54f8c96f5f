"""The channels in this worker's environment. The database learns their names, and never their URLs."""

from django.conf import settings

from scheduling.alerts import services
from scheduling.models import Channel, Delivery


def configured() -> dict[tuple[str, int], str]:
    """Each URL, by its audience and position."""
    usual = {Channel.Audience.ALERTS.value: settings.ALERT_URLS, Channel.Audience.NOTICES.value: settings.NOTICE_URLS}
    lists = usual | settings.CHANNEL_URLS
    return {(audience, position): url for audience, urls in lists.items() for position, url in enumerate(urls, 1)}


def register_channels() -> None:
    stored = {(channel.audience, channel.position): channel for channel in Channel.objects.filter(in_use=True)}
    for (audience, position), url in configured().items():
        scheme, problem = services.describe(url)
        channel = stored.pop((audience, position), None)
        if channel is None or (channel.scheme, channel.problem) != (scheme, problem):
            fields = {"scheme": scheme, "problem": problem, "in_use": True}
            Channel.objects.update_or_create(audience=audience, position=position, defaults=fields)
    for channel in stored.values():
        unsent = channel.deliveries.filter(status__in=Delivery.OPEN)
        unsent.update(status=Delivery.Status.FAILED, error="The channel was removed before this was delivered.")
        Channel.objects.filter(pk=channel.pk).update(in_use=False)
